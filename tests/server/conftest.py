import threading
import time
from contextlib import ExitStack, closing

import pytest
import requests

from creole_mt.server.app import create_server, listen
from creole_mt.server.guard import Keys
from creole_mt.server.processes import CONTEXT
from creole_mt.server.service import Service

# Each job that trains would import these again.
CONTEXT.set_forkserver_preload(
    ["creole_mt.server.jobs", "creole_mt.training.setup", "torch._dynamo", "torch.utils.tensorboard"]
)


class Server:
    """A real server on a thread of this process, and a client of it."""

    def __init__(self, models, folder, keys, names, workers):
        self.service = Service(list(map(str, models)), folder, keys, "cpu", {}, workers)
        self._listener, self._server = listen("127.0.0.1", 0), create_server(self.service, names)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))
        self._thread.start()

    def close(self):
        self._server.should_exit = True
        self._thread.join()
        self._listener.close()
        self.service.close()

    def send(self, path, method="POST", headers=None, file=None, **fields):
        fields = {"source": "ht", "target": "en", **fields}
        place = "params" if method == "GET" else "data" if file else "json"
        options = {place: fields, "headers": headers, "files": file and {"file": file}}
        return requests.request(method, self.url + path, timeout=60, **options)

    def post(self, path, **fields):
        response = self.send(path, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def get(self, path, **fields):
        return self.post(path, method="GET", **fields)

    def refusal(self, path, **fields):
        response = self.send(path, **fields)
        assert list(response.json()) == ["error"]
        return response.status_code, response.json()["error"]

    def translate(self, q, **fields):
        return self.post("/translate", q=q, **fields)["translatedText"]

    def wait(self, path, states=("waiting", "running")):
        while (job := self.get(path))["state"] in states:
            time.sleep(0.15)
        return job

    def read_table(self, name, content, **fields):
        return self.wait(f"/api/tables/{self.post('/api/tables', file=(name, content), **fields)['id']}")


@pytest.fixture
def start(trained, tmp_path):
    """Starts a server on this test's store, once the last one has stopped."""
    with ExitStack() as stack:

        def start(models=(trained,), keys=Keys(), names=(), workers=1):  # noqa: B008
            stack.close()
            return stack.enter_context(closing(Server(models, tmp_path / "store", keys, names, workers)))

        yield start


@pytest.fixture
def server(start):
    return start()
