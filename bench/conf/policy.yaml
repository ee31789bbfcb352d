version: 1
include: [balanced@1]
allow:
  - name: bench
    hosts: ["@ORIGIN_HOST@:@ORIGIN_PORT@"]
    methods: [GET]
    paths: [/files/**]
    addresses: ["@ORIGIN_ADDRESS@/32"]
    secret: bench
    mask: @MASK@
