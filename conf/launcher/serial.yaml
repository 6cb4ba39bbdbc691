name: serial # a sweep's jobs run one after another
