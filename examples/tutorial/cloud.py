"""A stand-in cloud for docs/tutorial.md. It keeps disks in memory, and has a quota of one at first."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from typing import Any
from urllib.parse import parse_qs, urlsplit

Json = dict[str, Any]

disks: dict[str, Json] = {}
quota: Json = {"disks": 1}
disk_numbers = count(1)
request_numbers = count(1)


def error(code: str, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def answer(method: str, target: str, body: Json) -> tuple[int, Json | list[Json]]:
    url = urlsplit(target)
    match method, url.path.strip("/").split("/"):
        case "GET", ["disks"]:
            tags = parse_qs(url.query).get("tag")
            return 200, [disk for disk in disks.values() if tags is None or disk.get("tag") in tags]
        case "POST", ["disks"] if len(disks) >= quota["disks"]:
            return 403, error("QuotaExceeded", f"this project may have {quota['disks']} disks")
        case "POST", ["disks"]:
            disk_id = f"disk-{next(disk_numbers)}"
            disks[disk_id] = body | {"id": disk_id}
            return 201, disks[disk_id]
        case "PATCH", ["disks", disk_id] if disk_id in disks:
            disks[disk_id] |= body
            return 200, disks[disk_id]
        case "DELETE", ["disks", disk_id] if disk_id in disks:
            return 200, disks.pop(disk_id)
        case "PUT", ["quota"] if isinstance(body.get("disks"), int):
            quota.update(body)
            return 200, quota
        case _:
            return 404, error("NotFound", f"there is no {method} {url.path}")


class Handler(BaseHTTPRequestHandler):
    def serve(self) -> None:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, reply = answer(self.command, self.path, dict(json.loads(text or "null") or {}))
        except (TypeError, ValueError):
            status, reply = 400, error("MalformedRequest", "the body is no JSON object")
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("X-Request-Id", f"req-{next(request_numbers)}")
        self.end_headers()
        self.wfile.write(f"{json.dumps(reply)}\n".encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, format: str, *args: Any) -> None:
        """It shares a terminal with the tutorial's own commands, so it says nothing."""


HTTPServer(("127.0.0.1", 8480), Handler).serve_forever()
