#!/usr/bin/env python3
"""Runs a real OpenStack Keystone on loopback, with SQLite.

    keystone_server.py DIR

Writes its URL to DIR/url once it answers. The user `admin` has the password
`opensesame`, and a token lasts for six seconds.
"""

import os
import sys
from pathlib import Path
from wsgiref.simple_server import make_server

CONFIG: str = """\
[DEFAULT]
log_file = {state}/keystone.log
[database]
connection = sqlite:///{state}/keystone.db
sqlite_synchronous = false
[token]
expiration = 6
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = {state}/keys
[fernet_receipts]
key_repository = {state}/keys
[credential]
key_repository = {state}/keys
"""


def main() -> None:
    state = Path(sys.argv[1]).resolve()
    (state / "keys").mkdir(mode=0o700, parents=True)
    (state / "keystone.conf").write_text(CONFIG.format(state=state))
    os.environ["OS_KEYSTONE_CONFIG_DIR"] = str(state)
    del sys.argv[1:]

    import sqlalchemy
    from cryptography.fernet import Fernet
    from keystone.cmd.bootstrap import Bootstrapper
    from keystone.common import provider_api, sql
    from keystone.server import wsgi

    (state / "keys/0").write_bytes(Fernet.generate_key())
    application = wsgi.initialize_public_application()
    sql.ModelBase.metadata.create_all(sqlalchemy.create_engine(f"sqlite:///{state}/keystone.db"))
    root = "<<keystone.domain.root>>"
    with sql.session_for_write() as session:
        row = "INSERT INTO project (id, name, enabled, domain_id, is_domain, extra) VALUES (:id, :id, 0, :id, 1, '{}')"
        session.execute(sqlalchemy.text(row), {"id": root})
    # The bootstrapper loads the backends again.
    provider_api.ProviderAPIs._clear_registry_instances()
    first = Bootstrapper()
    first.admin_username = first.project_name = first.admin_role_name = "admin"
    first.admin_password = "opensesame"
    first.bootstrap()
    server = make_server("127.0.0.1", 0, application)
    (state / "url").write_text(f"http://127.0.0.1:{server.server_port}")
    server.serve_forever()


if __name__ == "__main__":
    main()
