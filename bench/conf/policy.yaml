version: 1
include: [balanced@1]
allow:
  - name: bench
    hosts: ["@ORIGIN_HOST@:@ORIGIN_PORT@", "*.@ORIGIN_HOST@:@ORIGIN_PORT@"]
    methods: [GET, PUT]
    paths: [/files/**]
    addresses: ["@ORIGIN_ADDRESS@/32"]
    secret: bench
    mask: @MASK@
