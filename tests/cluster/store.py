"""An S3 server on the hub. It notes who uploads what, and holds uploads, so that a test need not race the job."""

import logging
import re
import threading

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from tests.cluster.network import HUB_ADDRESS

BUCKET = "s3://data"
CREDENTIALS = {
    "AWS_ENDPOINT_URL": f"http://{HUB_ADDRESS}:9000",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Hold:
    """Lets some uploads pass, and keeps the rest waiting until it is released."""

    def __init__(self, pattern, after):
        self.pattern, self.passes = pattern, threading.Semaphore(after)
        self.waiting, self.released = set(), threading.Event()


class Store:
    def __enter__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._uploads, self._holds = [], []
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._server = make_server(HUB_ADDRESS, 9000, self._serve, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._client = boto3.client("s3", endpoint_url=CREDENTIALS["AWS_ENDPOINT_URL"])
        self._client.create_bucket(Bucket="data")
        return self

    def __exit__(self, *_):
        for hold in self._holds:
            hold.released.set()
        self._server.shutdown()
        self._server.server_close()

    def upload(self, local, key):
        for file in [local, *local.rglob("*")]:
            if file.is_file():
                name = f"{key}/{file.relative_to(local)}".removesuffix("/.")
                self._client.put_object(Bucket="data", Key=name, Body=file.read_bytes())
        return f"{BUCKET}/{key}"

    def download(self, key, folder):
        for entry in self._client.list_objects_v2(Bucket="data", Prefix=f"{key}/")["Contents"]:
            file = folder / entry["Key"]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(self._client.get_object(Bucket="data", Key=entry["Key"])["Body"].read())
        return folder / key

    def hold(self, pattern, after=0):
        self._holds.append(Hold(pattern, after))
        return self._holds[-1]

    def uploads(self, pattern):
        """The sender's address and the path of each upload that matches."""
        return [(sender, path) for sender, path in self._uploads if re.search(pattern, path)]

    def _serve(self, request, respond):
        if request["REQUEST_METHOD"] == "PUT":
            sender, path = request["REMOTE_ADDR"], request["PATH_INFO"]
            for hold in self._holds:
                if re.search(hold.pattern, path) and not hold.released.is_set() and not hold.passes.acquire(False):
                    hold.waiting.add(sender)
                    hold.released.wait()
            self._uploads.append((sender, path))
        return self._moto(request, respond)
