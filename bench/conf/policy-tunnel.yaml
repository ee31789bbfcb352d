version: 1
include: [balanced@1]
allow:
  - name: bench
    hosts: ["@ORIGIN_HOST@:@ORIGIN_PORT@"]
    addresses: ["@ORIGIN_ADDRESS@/32"]
    tunnel: true
