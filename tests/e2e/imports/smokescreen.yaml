version: v1
services:
  - name: build
    project: platform
    action: enforce
    allowed_domains: [ads.cdn.test, api.shop.test, 10.1.2.3]
    mitm_domains:
      - domain: api.shop.test
        add_headers: {X-Shop-Key: CANARY}
  - name: crawler
    action: open
  - name: idle
    action: enforce
global_allow_list: ["*.cdn.test"]
global_deny_list: [ads.cdn.test, "*.shop.test"]
