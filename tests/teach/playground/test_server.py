import json
import socket
import threading
from http.client import HTTPConnection

import pytest

import slsforge as sf
from slsforge.cli import main
from slsforge.teach.playground import api
from slsforge.teach.playground.scene import Scene
from slsforge.teach.playground.server import LARGEST_REQUEST, Playground

SCENE = Scene("sphere", 0, 0, 1, 1, 0.5, 1, 3)._asdict()
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def server():
    with Playground(0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def send(server, method, path, body=None, **headers):
    connection = HTTPConnection(*server.server_address, timeout=120)
    connection.request(method, path, body, JSON | headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def refusal(server, **changes):
    asked = {"recipe": "cma-es", "scene": SCENE} | changes
    status, text = send(server, "POST", "/api/run", json.dumps(asked))
    assert status == 422
    return json.loads(text)["error"]


def test_it_listens_on_loopback_and_serves_only_its_page(server):
    assert server.server_address[0] == "127.0.0.1"
    assert "<title>slsforge playground" in send(server, "GET", "/")[1]
    for path in ("/../server.py", "/page/../api.py", "/api/catalog"):
        assert send(server, "GET", path)[0] == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example", "Origin": "http://localhost.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_it_answers_its_own_page_alone(server, headers, status):
    assert send(server, "POST", "/api/catalog", "{}", **headers)[0] == status
    assert send(server, "GET", "/", **headers)[0] == status


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        ("{}", {"Content-Type": "text/plain"}, 415),
        ("[]", {}, 400),
        (b"\xff{", {}, 400),
        pytest.param("[" * 50_000, {}, 400, id="deep"),
        (None, {"Content-Length": str(LARGEST_REQUEST + 1)}, 413),
        (None, {"Content-Length": "-1"}, 413),
    ],
)
def test_a_request_is_one_small_json_object(server, body, headers, status):
    assert send(server, "POST", "/api/catalog", body, **headers)[0] == status


def test_it_reads_no_recipe_file(server, tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text(sf.recipe("xnes").to_toml(), "utf-8")
    assert "unknown recipe" in refusal(server, recipe=str(file))
    assert "unknown slot 'extends'" in refusal(server, answers={"extends": str(file)})
    assert "unknown landscape" in refusal(server, scene=SCENE | {"landscape": "math:hypot"})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"answers": {"selection": "pairwise"}}, 'Use `base = "mirrored"`'),
        ({"answers": {"step": {"rate": "0,5"}}}, "step.rate: '0,5' is neither a number"),
        ({"answers": {"selection": {"offspring": "501 * n"}}}, "at most 1,000 offspring"),
        ({"answers": {"selection": {"offspring": 10**9}}}, "population of 1,000,000,000"),
        ({"answers": {"shape": {"part": "generating-set", "vectors": 10**6}}}, "allows 16 MB"),
        ({"answers": []}, "must be a table"),
        ({"recipe": None}, "unknown recipe"),
        ({"scene": None}, "A scene is a table"),
        ({"scene": SCENE | {"generations": 1001}}, "from 1 to 1,000, not 1001"),
        ({"scene": SCENE | {"seed": 1.5}}, "The seed must be a whole number"),
        ({"scene": SCENE | {"sigma0": float("nan")}}, "sigma0 must be a number"),
        ({"scene": SCENE | {"x": ""}}, "The start must be a number"),
    ],
)
def test_a_refusal_says_why(server, changes, words):
    assert words in refusal(server, **changes)


def test_work_ends_when_the_page_no_longer_wants_it(server, monkeypatch):
    begun, ended = threading.Event(), threading.Event()

    def endless(asked, pause):
        begun.set()
        try:
            while not ended.wait(0.01):
                pause()
        finally:
            ended.set()

    monkeypatch.setitem(api.QUESTIONS, "spread", endless)
    connection = HTTPConnection(*server.server_address)
    connection.request("POST", "/api/spread", "{}", JSON)
    assert begun.wait(60)
    assert not ended.wait(0.1)
    connection.close()
    assert ended.wait(60)


def test_a_taken_port_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SystemExit):
            main(["playground", "--port", str(port), "--no-browser"])
    assert f"Port {port} cannot be used" in capsys.readouterr().err
