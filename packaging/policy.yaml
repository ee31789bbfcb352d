# What sandboxes may reach. After editing by hand, run `systemctl reload eclusa`.
version: 1
include:
  - balanced@1
