:concurrency: 3
:queues: [payments, mail]
