#!/bin/sh
# Shows injection and refusals against a local origin. It needs no network, and works in a
# temporary folder with a home and a key of its own. Set ECLUSA to use a program that is built.
# shellcheck disable=SC2016 # the commands are printed as they would be typed, and then run
set -eu

here=$(cd "$(dirname "$0")" && pwd)
if [ -z "${ECLUSA:-}" ]; then
    "$here/../scripts/deps" build tour
    "$here/../scripts/build"
    ECLUSA=$here/../build/eclusa
fi
ECLUSA=$(realpath "$ECLUSA")
export ECLUSA
[ -n "${TOUR_STARTED:-}" ] || TOUR_STARTED=1 exec "$here/../scripts/isolated" "$here/tour.sh"

scratch=$(mktemp -d)
started=
# shellcheck disable=SC2086 # a list of process ids
trap '[ -z "$started" ] || kill $started || true; wait; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
cd "$scratch"
export ECLUSA_HOME="$scratch/home" ECLUSA_KEY_FILE="$scratch/master.key"
unset ECLUSA_POLICY

eclusa() { "$ECLUSA" "$@"; }
say() { printf '\n# %s\n' "$*"; }
show() {
    printf '$ %s\n' "$1"
    eval "$1" 2>&1 || echo "(exit status $?)"
}
wait_for_line() {
    for _ in $(seq 400); do
        grep -qs "$1" "$2" && return
        sleep 0.05
    done
    cat "$2" >&2
    exit 2
}

printf 'acme-%s' "$(openssl rand -hex 12)" >key
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=tour \
    -addext subjectAltName=DNS:api.acme.localhost -keyout origin.key -out origin.pem 2>/dev/null
python3 "$here/origin.py" >origin.port 2>origin.log &
started=$!
wait_for_line . origin.port
port=$(cat origin.port)
# shellcheck disable=SC2034 # used by the commands that are shown
API=https://api.acme.localhost:$port

cat >egress.yaml <<EOF
version: 1
allow:
  - name: acme-read
    hosts: [api.acme.localhost:$port]
    methods: [GET]
    paths: [/v1/**]
    secret: acme
    addresses: [127.0.0.1]    # a private address opens only to a rule that names it
    reason: The agent reads things
  - other.acme.localhost:$port
EOF

say 'The network team reviews the policy.'
show 'cat egress.yaml'

say 'The proxy starts.'
echo '$ eclusa serve --policy egress.yaml --listen 127.0.0.1:0 --upstream-ca origin.pem &'
"$ECLUSA" serve --policy egress.yaml --listen 127.0.0.1:0 --upstream-ca origin.pem 2>serve.log &
started="$started $!"
wait_for_line 'listening on' serve.log
cat serve.log

say 'An admin stores the key, and says where it may go.'
show 'eclusa secret set acme --host api.acme.localhost --env ACME_KEY <key'

say 'The sandbox gets a proxy, a CA and a placeholder.'
show 'eval "$(eclusa env)"; echo "$ACME_KEY"'
unset no_proxy NO_PROXY # or curl would go straight to a name under localhost

say 'The placeholder becomes the key on the way out. With no credential, the key is added.'
show 'curl -sS -H "Authorization: Bearer $ACME_KEY" "$API/v1/things"'
show 'curl -sS "$API/v1/things"'

say 'Whatever the policy does not name is refused, with the reason.'
show 'curl -sS -X DELETE "$API/v1/things"'
show 'curl -sS --path-as-is "$API/v1/../admin"'
show 'curl -sS http://paste.test/upload'

say 'An allowed name that resolves to a private address is refused too.'
show 'curl -sS "https://other.acme.localhost:$port/"'

say 'The same decision, with no server and no network.'
show 'eclusa policy check --policy egress.yaml DELETE "$API/v1/things"'

say 'Every request is on record.'
wait_for_line private_address home/audit.jsonl
show 'grep -m 1 "\"kind\":\"http\"" home/audit.jsonl'
