_target_: ser.data.demo.Demo
name: demo
speakers: 4
takes: 8
