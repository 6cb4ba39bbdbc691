_target_: ser.data.demo.Demo
speakers: 4
takes: 8
