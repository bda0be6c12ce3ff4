#!/usr/bin/env bash
# Runs a PostgreSQL server on a free loopback port until it is signalled: postgres.sh DIR
# Its administrator is postgres, with the password opensesame. DIR/port appears once it has chosen that.
set -euo pipefail
home=$(cd "$(dirname "$0")/.." && pwd)/.testbed
state=$1 as=()
# PostgreSQL refuses to run as root. In a user namespace it has another id, and can still read the checkout.
[[ $EUID != 0 ]] || as=(unshare --user --map-user=65534 --map-group=65534)
mkdir -p "$state"
echo opensesame >"$state/password"
"${as[@]}" "$home/postgres/bin/initdb" --pgdata "$state/data" --username postgres --pwfile "$state/password" \
  --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync
port=$("$home/kubernetes/bin/python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
echo "$port" >"$state/port"
exec "${as[@]}" "$home/postgres/bin/postgres" -D "$state/data" -h 127.0.0.1 -p "$port" -k '' -c fsync=off -c log_statement=ddl
