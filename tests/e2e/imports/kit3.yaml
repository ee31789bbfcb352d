schemaVersion: "3"
kind: workload
capabilities:
  - type: com.docker.sandbox/credential@1
    config:
      service: shop
      phase: runtime
      apiKey:
        name: SHOP_KEY
        inject: [{domain: api.shop.test, scheme: bearer}]
  - type: com.docker.sandbox/network-policy@2
    config:
      install:
        allow: [other.test]
      runtime:
        allow:
          - "**.cdn.test"
          - {hosts: [api.shop.test], methods: [GET, DELETE], paths: ["/v1/**", "/v2/*/items"]}
        deny:
          - {hosts: ["*.shop.test"], methods: [DELETE], paths: ["/v1/admin**"]}
          - {hosts: [ads.cdn.test], methods: [ANY]}
