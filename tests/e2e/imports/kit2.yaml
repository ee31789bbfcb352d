schemaVersion: "2"
kind: sandbox
permissions:
  network:
    allow: [api.shop.test, git.shop.test, "*.cdn.test:443", "eu?.shop.test"]
    deny: ["ad?.cdn.test", "api.shop.test:8443"]
credentials:
  - service: shop
    required: true
    apiKey:
      name: SHOP_KEY
      inject:
        - {domain: api.shop.test, header: Authorization, format: "Token %s"}
        - {domain: git.shop.test, scheme: basic, username: robot}
    oauth:
      sentinels: {accessToken: CANARY}
