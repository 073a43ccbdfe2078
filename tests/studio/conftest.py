import json
import ssl
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.studio import fake_tfdet, loopback
from tests.studio.fake_label_studio import LEGACY_TOKEN, FakeLabelStudio
from tfdet.report import charts
from tfdet.studio import SECRET_VARIABLE, TOKEN_VARIABLE, backend, commands, launch, server, survey
from tfdet.studio.__main__ import new_parser
from tfdet.studio.folder import Folder


@pytest.fixture
def studio(monkeypatch):
    """A fake Label Studio with the project Pets, and its token in the environment."""
    monkeypatch.setenv(TOKEN_VARIABLE, LEGACY_TOKEN)
    fake = FakeLabelStudio()
    fake.create("Pets", ["cat", "dog"])
    with loopback.serving(fake.answer) as fake.address:
        yield fake


class Loop:
    """`tfdet studio` in this process, with fakes of Label Studio, the model server and tfdet's other commands."""

    secret = "open-sesame"

    def __init__(self, studio, home):
        self.studio, self.home, self.folder = studio, home, Folder(home / "out")
        self.served = None
        self.plan(skill=0.5)

    def plan(self, **plan):
        """How training will end from now on."""
        (self.home / "plan.json").write_text(json.dumps(plan))

    def calls(self, verb):
        # The last line may be half written.
        *lines, _ = (self.home / "calls").read_text().split("\n") if (self.home / "calls").exists() else [""]
        return [call for call in map(json.loads, lines) if " ".join([*call["words"], ""]).startswith(f"{verb} ")]

    @contextmanager
    def holding(self, what="train"):
        """No training ends within the block. `serve` holds the server's start, and `evaluate-SKILL` such a scoring."""
        (self.home / f"hold-{what}").touch()
        try:
            yield
        finally:
            (self.home / f"hold-{what}").unlink(missing_ok=True)

    def words(self, *more):
        words = ["--label-studio", self.studio.address, "--project", "Pets", "--out", self.folder.path, "--port", 0]
        return [*map(str, [*words, *(["--served", self.served] if self.served else ["--rest-api-port", 0]), *more])]

    def request(self, *more, settings=()):
        return launch.Request(**vars(new_parser().parse_args(self.words(*more))))._replace(overrides=settings)

    def once(self, *more, settings=(), **plan):
        """The round that `--once` runs."""
        if plan:
            self.plan(**plan)
        status = launch.once(self.request(*more, settings=settings))
        assert status == (self.history.rounds[-1].state == "failed")
        return self.history.rounds[-1]

    @contextmanager
    def backend(self, *more):
        """A client that knows the secret."""
        with launch.running(self.request(*more)) as running:
            options = {"auth": ("anyone", self.secret), "trust_env": False, "timeout": 120}
            with httpx.Client(base_url=running.address, **options) as client:
                yield client

    @property
    def history(self):
        return self.folder.history()

    @property
    def published(self):
        """The skill of each version in the server's folder."""
        models = self.folder.served.glob(f"*/{fake_tfdet.MODEL}")
        return {int(path.parent.name): json.loads(path.read_text())["skill"] for path in models}


@pytest.fixture
def loop(studio, tmp_path, monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, Loop.secret)
    monkeypatch.setenv("FAKE_TFDET", str(tmp_path))
    monkeypatch.setattr(commands, "PROGRAM", (sys.executable, "-S", fake_tfdet.__file__))
    monkeypatch.setattr(backend, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(backend, "RETRY_SECONDS", 0.1)
    monkeypatch.setattr(server, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(survey, "PAUSE", 0.05)
    for chart in ("precision_recall_chart", "threshold_chart"):  # They take most of such a round's time.
        monkeypatch.setattr(charts, chart, lambda *_: b"")
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_: None)  # 25 ms for each client.
    loop = Loop(studio, tmp_path)
    with loopback.serving(lambda request: fake_tfdet.answer(loop.folder.served, request)) as address:
        loop.served = f"{address}/v1/models/detector"
        yield loop
