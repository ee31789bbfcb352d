schemaVersion: "1"
kind: mixin
network:
  allowedDomains: ["api.shop.test:443", "*.cdn.test", "git.shop.test:22", "eu[1-2].shop.test"]
  deniedDomains: [ads.cdn.test]
  serviceDomains: {api.shop.test: shop, other.test: shop}
  serviceAuth:
    shop: {headerName: X-Shop-Key, valueFormat: "%s"}
credentials:
  sources:
    shop: {env: [SHOP_KEY]}
environment:
  variables: {SHOP_DEBUG_KEY: CANARY}
