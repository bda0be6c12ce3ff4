#!/usr/bin/env python3
"""Runs a real OpenStack Neutron API on loopback: SQLite, no Keystone, no agents.

    neutron_server.py DIR [ADDRESS]

Serves on a free port until it is stopped, and writes its URL to DIR/url once it
answers. Without Keystone every create names its `project_id`. It answers one
request at a time, and logs each to standard error.
"""

import sys
from pathlib import Path
from wsgiref.simple_server import WSGIServer, make_server

CONFIG: str = """\
[DEFAULT]
auth_strategy = noauth
core_plugin = ml2
service_plugins = router
transport_url = fake://
api_paste_config = {paste}
state_path = {state}
log_file = {state}/neutron.log
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
dhcp_agent_notification = false
[database]
connection = sqlite:///{state}/neutron.db
sqlite_synchronous = false
[oslo_concurrency]
lock_path = {state}/lock
[ml2]
type_drivers = local
tenant_network_types = local
project_network_types = local
"""


class Server(WSGIServer):
    """An operator opens more connections at once than the default backlog of five."""

    request_queue_size: int = 256


def main() -> None:
    state = Path(sys.argv[1]).resolve()
    state.mkdir(parents=True, exist_ok=True)
    paste = Path(sys.prefix, "etc/neutron/api-paste.ini")
    config_file = state / "neutron.conf"
    config_file.write_text(CONFIG.format(state=state, paste=paste))

    # The backend must be chosen before anything imports Neutron.
    from oslo_service import backend

    backend.init_backend(backend.BackendType.THREADING)

    import sqlalchemy
    from neutron.common import config
    from neutron.db.migration.models import head

    config.register_common_config_options()
    config.init(["--config-file", str(config_file)])
    config.setup_logging()
    head.get_metadata().create_all(sqlalchemy.create_engine(f"sqlite:///{state}/neutron.db"))
    address = sys.argv[2] if len(sys.argv) > 2 else "127.0.0.1"
    server = make_server(address, 0, config.load_paste_app("neutron"), server_class=Server)
    (state / "url").write_text(f"http://{address}:{server.server_port}")
    server.serve_forever()


if __name__ == "__main__":
    main()
