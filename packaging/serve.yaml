# The service's options, as in eclusa-serve(1). After a change, run `systemctl restart eclusa`.
policy: policy.yaml

# During a restart, new connections wait for as long as old requests may take to end.
drain-timeout: 10s

# eclusa.socket listens on 127.0.0.1:3128. These would be added to it:
# listen: [172.30.0.1:3128, unix:/run/eclusa/proxy.sock]
