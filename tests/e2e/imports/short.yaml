name: shop
secrets: [openai, shop]
network:
  policy: balanced
  allow: ["api.shop.test:443", "*.cdn.test"]
