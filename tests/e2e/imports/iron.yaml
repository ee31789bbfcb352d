transforms:
  - name: allowlist
    config:
      domains: ["*.cdn.test", "eu*.test", "other.test:443"]
      cidrs: [10.1.2.9/16, 127.0.0.0/8]
      rules:
        - {host: api.shop.test, methods: [get, POST], paths: ["/v1/*", "/v2/**", "/v2/*/items/*"]}
        - {host: git.shop.test, source_ip: 10.9.9.9}
  - name: judge
    config:
      prompt: CANARY
      rules: [{host: ads.cdn.test, methods: [POST]}]
  - name: secrets
    config:
      secrets:
        - source: {type: env, var: SHOP_KEY}
          replace: {proxy_value: CANARY, match_headers: [X-Shop-Key], require: true}
          rules: [{host: "*.shop.test", methods: [POST]}]
        - source: {type: env, var: CDN_KEY}
          inject: {header: Authorization, formatter: 'Basic {{ base64 "robot:" .Value }}'}
          rules: [{host: img.cdn.test}]
        - source: {type: env, var: ODD_KEY}
          inject: {header: X-Odd, formatter: "id=CANARY;key={{ .Value }}"}
          rules: [{host: cdn.test}]
