"""Copies the bucket to a folder, and runs the SQL on standard input there.

DuckDB would download an extension to read S3 by itself.
"""

import json
import os
import sys
from pathlib import Path

import boto3
import duckdb

folder = Path(sys.argv[1])
for found in boto3.resource("s3", region_name="us-east-1").Bucket("history").objects.filter(Prefix="prod/"):
    file = folder / found.key
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(found.get()["Body"].read())
sql = sys.stdin.read().replace(os.environ["REARM_ARCHIVE"], str(folder / "prod"))
print(json.dumps(duckdb.connect(config={"autoinstall_known_extensions": False}).sql(sql).fetchall()))
