"""Starting the explorer, and asking it as the page does."""

import base64
import json
import re
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import torch
import uvicorn

from capsnet.cli.explore import read_subjects
from capsnet.cli.model_choice import read_checkpoints
from capsnet.explorer.app import create_app
from capsnet.explorer.listening import address, listen
from tests import commands
from tests.inference.checkpoints import configured


def subjects_of(*overrides, **texts):
    config = configured("explore", "device=cpu", *overrides, **texts)
    return read_subjects(config, read_checkpoints(config))


def served(subjects, hosts=(), port=0):
    return serving(create_app(subjects, hosts), port)


@contextmanager
def serving(app, port=0):
    """A real server on a thread of this process. Yields a `Client`."""
    options = {"log_config": None, "ws": "none", "lifespan": "off"}
    server = uvicorn.Server(uvicorn.Config(app, **options))
    with listen("127.0.0.1", port) as listener:
        client = Client(address(listener))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            client.ask("about")
            yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def launched(*arguments, cwd):
    """`capsnet-explore` as a user starts it. Yields its process and a `Client`."""
    with commands.start("explore", *arguments, cwd=cwd, fresh=True) as process:
        try:
            yield process, Client(printed_address(process))
        finally:
            process.kill()


def printed_address(process):
    found = re.search(r"http://\S+/", process.stdout.readline())
    assert found, process.communicate()
    return found[0]


class Client:
    def __init__(self, url):
        self.url, self.port = url, urlsplit(url).port

    def send(self, method, path, body=None, headers=None):
        """The status, the headers and the body. The path goes as it is written."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    @contextmanager
    def begin(self, route, contents, sent=None):
        """Post the first `sent` bytes, or all. Yields the connection, to go on with."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            length = {"Content-Length": str(len(contents))}
            connection.request("POST", f"/api/{route}", contents[:sent], length)
            yield connection

    def ask(self, route, contents=None, status=200, **query):
        """Post a file's `contents`, or else `query`."""
        headers = {} if contents is not None else {"Content-Type": "application/json"}
        body = json.dumps(query).encode() if contents is None else contents
        actual, _, answer = self.send("POST", f"/api/{route}", body, headers)
        assert actual == status, answer
        return json.loads(answer)

    def mistakes(self, **query):
        while "progress" in (found := self.ask("mistakes", **query)):
            pass
        return found


def pixels(image):
    """A uint8 image as the page sends it."""
    return {"shape": list(image.shape), "data": base64.b64encode(image.numpy().tobytes()).decode()}


def unpacked(sent):
    return torch.tensor(list(base64.b64decode(sent["data"])), dtype=torch.uint8).view(sent["shape"])
