"""What the scripts that make each release's fixtures share: studies, keys, and the recording.

It uses only what release 0.1.0 had, so that each script still runs under its own release.
"""

import json
import os
import random
import re
import shutil
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from support import cli

import foreseal

# The state folder records paths, so they must name no person.
BUILD = Path("/tmp/foreseal-fixtures")
KEY = "../keys/throwaway-researcher"
CUSTODIAN = "../keys/throwaway-custodian"
TRUST = ["--signers", "../keys/allowed_signers", "--roots", "../keys/roots.pem"]
START = datetime(2020, 1, 1, tzinfo=UTC)
HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
TABLES = ("attempts", "scores", "tests", "rules")


def stamp(time):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def csv(header, rows):
    return "".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)])


def call(folder, *words, expect=0, state=None):
    env = {"FORESEAL_STATE": state or BUILD / "state", "no_proxy": "127.0.0.1"}
    return cli.foreseal(*words, cwd=folder, env=env, expect=expect).out


class Project:
    """A work tree with its registry, and the questions that later releases must answer alike."""

    def __init__(self, name, *signing):
        self.name, self.folder, self.signing = name, BUILD / name, signing
        self.audits, self.asked, self.onward = [], [], {}
        (self.folder / "bundles").mkdir(parents=True)

    def __call__(self, *words, **options):
        return call(self.folder, *words, **options)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return name

    def register(self, study, text, *options):
        self("register", self.write(f"{study}.toml", text), *self.signing, *options)

    def bundle(self, study, *audits, with_data=False):
        """Each of `audits` is the options of one audit."""
        name = f"bundles/{study}{'-with-data' if with_data else ''}.zip"
        self("bundle", study, "-o", name, *(["--with-data"] if with_data else []))
        self.audits += [["audit", name, *options] for options in audits or [[]]]


# The command evaluator

COMMAND = """\
study = "{study}"
version = "{version}"

[protocol]
title = "Does the new model make smaller errors than the old one?"
evaluator = "command"
{program}
decision = {{ alpha = {alpha}, primary = "error", better = "lower" }}

[candidates]
models = ["new"]
comparators = ["old"]

[family]
tests = ["error", "speed"]

[vintage]
source = "synthetic {study}"
outcomes = ["{outcomes}"]
"""
ANALYSIS = """\
import csv
import json
import math
import sys


def sign_test(path):
    with open(path) as table:
        gains = [float(row["new"]) - float(row["old"]) for row in csv.DictReader(table)]
    n, fewer = len(gains), min(sum(g < 0 for g in gains), sum(g >= 0 for g in gains))
    p = min(1, 2 * sum(math.comb(n, k) for k in range(fewer + 1)) / 2**n)
    error = {"estimate": math.fsum(gains) / n, "p": p, "pairs": n}
    return {"tests": {"error": error, "unplanned": {"estimate": 1, "p": 0.5}}}


def analyse(plan):
    assert list(plan.tests) == plan.contract.family["tests"] and not plan.inputs
    (path,) = plan.outcomes.values()
    return sign_test(path)


if __name__ == "__main__":
    print("Analysed.")
    with open("result.json", "w") as result:
        json.dump(sign_test(sys.argv[1]), result)
"""


def errors(seed):
    draw = random.Random(seed)
    rows = ((f"{draw.gauss(4, 1):.6f}", f"{draw.gauss(5, 1):.6f}") for _ in range(60))
    return csv("new,old", rows)


def command(study, *, version="1.0.0", alpha=0.05, outcomes=None, program=None, more=""):
    outcomes = outcomes or f"{study}.csv"
    program = program or f'command = ["python", "analysis.py", "{outcomes}"]'
    program = f'{program}\ncode = ["analysis.py"]\n{more}'
    return COMMAND.format(
        study=study, version=version, alpha=alpha, outcomes=outcomes, program=program
    )


# The forecast evaluator

FORECAST = """\
study = "{study}"
version = "1.0.0"

[protocol]
title = "Does the model beat the baselines?"
evaluator = "forecast"
origins = {{ first = 2020-02-10, last = 2020-03-20, every = "1d" }}
provenance = "none"
bootstrap = {{ block = 2, replicates = 200, seed = 1 }}
{protocol}

[candidates]
models = ["new"]
{candidates}

[family]
{family}

[vintage]
source = "synthetic {study}"
outcomes = ["{study}.csv"]
"""
BLIND = """\
def predict(known):
    last = float(known.values[-1])
    assert len(known.times) == len(known.values) and known.series in known.histories
    if known.origin.day == 13:
        return [None for _ in known.horizons]
    spread = [last + 1 + 2 * (level - 0.5) for level in known.quantiles]
    return [{"point": last + 1, "quantiles": spread} for _ in known.horizons]
"""
LEVELS = "quantiles = [0.1, 0.5, 0.9]"


def walk(seed, days=90):
    draw, values = random.Random(seed), [100.0]
    for _ in range(days):
        values.append(round(values[-1] + draw.gauss(1, 1), 5))
    return values


def forecast(study, protocol="", candidates="", family="", horizons='["1d"]'):
    return FORECAST.format(
        study=study,
        protocol=f"horizons = {horizons}\n{protocol}",
        candidates=candidates or 'comparators = ["persistence"]',
        family=family or 'metrics = ["absolute_error"]',
    )


def write_walks(here, study, series=("a",), horizons=(1,), quantiles=False, days=90):
    """Outcomes, and predictions that are good because the generator is known."""
    draw, walks = random.Random(study), {name: walk(f"{study} {name}", days) for name in series}
    outcomes = [(s, stamp(START + n * DAY), v) for s in series for n, v in enumerate(walks[s])]
    here.write(f"{study}.csv", csv("series,time,value", outcomes))
    rows = []
    for name, day, ahead in ((s, d, h) for s in series for d in range(40, 80) for h in horizons):
        point = walks[name][day + ahead] + draw.gauss(0, 0.3)
        values = [f"{point + gap:.4f}" for gap in ((0, -0.4, 0, 0.4) if quantiles else (0,))]
        times = stamp(START + day * DAY), stamp(START + (day + ahead) * DAY)
        rows.append(("new", name, *times, *values))
    header = "model,series,origin_at,target_at,point" + (",q10,q50,q90" if quantiles else "")
    return here.write(f"{study}-predictions.csv", csv(header, rows))


# The events evaluator

EVENTS = """\
study = "{study}"
version = "1.0.0"

[protocol]
title = "Does the new detector catch more events?"
evaluator = "events"
step = "1h"
split = {{ test_from = 2020-01-16, test_until = 2020-02-05 }}
bootstrap = {{ replicates = 100, seed = 7 }}
decision = {{ min_blocks = 8 }}

[[protocol.falsification]]
rule = "difference_contains_zero"
conclusion = "The new detector adds nothing."

[candidates]
models = ["new"]
comparators = ["old"]
{candidates}

[family]
metrics = ["event_recall", "roc_auc"]

[vintage]
source = "synthetic {study}"
outcomes = ["{study}.csv"]
"""
DETECTORS = """\
def centred(train):
    usual = train.filter(label=False)["signal"].median()
    return lambda rows: rows["signal"] - usual
"""


def write_alarms(here, study):
    """Write the labels. Returns the times, and the scores of a sharp detector and a dull one."""
    draw, times = random.Random(study), [stamp(START + n * HOUR) for n in range(35 * 24)]
    labels, noticed = [0] * len(times), [0] * len(times)
    for onset in (n for n in range(len(times) - 3) if draw.random() < 0.07):
        length, seen = draw.randint(1, 3), draw.random() < 0.5
        labels[onset : onset + length] = [1] * length
        noticed[onset : onset + length] = [seen] * length
    new, old = (
        [f"{0.55 * on + 0.45 * draw.random():.3f}" for on in signal] for signal in (labels, noticed)
    )
    labels[500:503] = [""] * 3
    here.write(f"{study}.csv", csv("time,label", zip(times, labels, strict=True)))
    return times, {"new": new, "old": old}


# Keys and the timestamp authority

AUTHORITY = """
[tsa]
default_tsa = test
[test]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
certs = roots.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


def openssl(line):
    folder = BUILD / "authority"
    return subprocess.run(["openssl", *line.split()], cwd=folder, check=True, capture_output=True)


class Stamper(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        query = self.rfile.read(int(self.headers["Content-Length"]))
        (BUILD / "authority/query").write_bytes(query)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(openssl("ts -reply -config tsa.cnf -queryfile query").stdout)


def make_keys():
    """Returns the researcher's fingerprint. The certificates last for a century."""
    keys, authority = BUILD / "keys", BUILD / "authority"
    keys.mkdir(parents=True)
    authority.mkdir()
    (authority / "tsa.cnf").write_text(AUTHORITY)
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 36500"
    openssl(f"{new} -subj /CN=throwaway-root -keyout root.key -out roots.pem")
    openssl(
        f"{new} -subj /CN=throwaway-tsa -keyout tsa.key -out tsa.pem -CA roots.pem -CAkey root.key "
        "-addext extendedKeyUsage=critical,timeStamping -addext basicConstraints=CA:false"
    )
    shutil.copy(authority / "roots.pem", keys)
    names = [Path(key).name for key in (KEY, CUSTODIAN)]
    made = {name: json.loads(call(keys, "keygen", name, "--json")) for name in names}
    signers = "".join(f"{name} {key['public_key']}\n" for name, key in made.items())
    (keys / "allowed_signers").write_text(signers)
    return made[names[0]]["fingerprint"]


# Recording


def record(here, exporting):
    """What the release says of a project, and what it makes of the studies that are left."""

    def answered(words, **options):
        return {"command": words, "answer": json.loads(here(*words, "--json", **options))}

    studies = json.loads(here("status", "--json"))["studies"]
    finished = [study["study"] for study in studies if study["results"]]
    questions = [["verify"], ["status"], ["log"], *(["show", study] for study in finished)]
    for study in finished:
        here("export", study, "-o", BUILD / "exported" / study, *exporting)
        (here.folder / "tables" / study).mkdir(parents=True)
        for table in TABLES:
            shutil.copy(BUILD / "exported" / study / f"{table}.csv", here.folder / "tables" / study)
    onward = {}
    for name, case in here.onward.items():
        case = {"study": name, "arrives": {}, "options": [], "audit": []} | case
        copy = BUILD / "onward" / name
        for part in (here.name, "keys", "state"):
            shutil.copytree(BUILD / part, copy / part)
        for target, source in case["arrives"].items():
            shutil.copy(here.folder / source, copy / here.name / target)
        words = ("run", case["study"], *case["options"], "--json")
        answer = json.loads(call(copy / here.name, *words, state=copy / "state"))
        onward[name] = case | {"answer": answer}
    return {
        "questions": [answered(words) for words in questions + here.asked],
        "audits": [answered(words, state=BUILD / "reviewer-state") for words in here.audits],
        "onward": onward,
    }


def options_in(text):
    lines = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", text, re.MULTILINE)
    return [option for line in lines for option in line.split(", ")]


def verbs():
    overview = call(BUILD, "--help")
    names = re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE)
    return {"": options_in(overview)} | {n: options_in(call(BUILD, n, "--help")) for n in names}


def pack(folder, name):
    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
        return member

    with tarfile.open(folder / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(BUILD / name, name, filter=anonymous)


def dumped(value, indent=""):
    """JSON with one line for each row of a table, so that it is small and can still be read."""
    flat = json.dumps(value)
    inside = value.values() if isinstance(value, dict) else value
    if len(flat) < 100 or not isinstance(value, dict | list) or not any(map(is_nested, inside)):
        return flat
    deeper = indent + " "
    if isinstance(value, list):
        lines, ends = [dumped(item, deeper) for item in value], "[]"
    else:
        lines, ends = [f"{json.dumps(k)}: {dumped(v, deeper)}" for k, v in value.items()], "{}"
    return ends[0] + ",".join(f"\n{deeper}{line}" for line in lines) + f"\n{indent}{ends[1]}"


def is_nested(value):
    return isinstance(value, dict | list) and len(json.dumps(value)) > 100


@contextmanager
def building():
    """Yield the address of a timestamp authority, and the researcher's fingerprint."""
    for name in [name for name in os.environ if name.startswith(("FORESEAL_", "GIT_"))]:
        del os.environ[name]
    os.environ.pop("CI", None)
    BUILD.mkdir()
    try:
        fingerprint = make_keys()
        with HTTPServer(("127.0.0.1", 0), Stamper) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}", fingerprint
            server.shutdown()
    finally:
        # Tests must not be able to lean on the paths that the state folder recorded.
        shutil.rmtree(BUILD)


def save(folder, projects, *exporting):
    """Record and pack the projects. `exporting` makes `export` write a study's latest result."""
    answers = {here.name: record(here, exporting) for here in projects}
    (folder / "answers").mkdir(exist_ok=True)
    for name, answered in answers.items():
        (folder / "answers" / f"{name}.json").write_text(dumped(answered) + "\n")
    release = {"version": foreseal.__version__, "verbs": verbs()}
    (folder / "release.json").write_text(dumped(release) + "\n")
    for name in ("keys", "state", *answers):
        pack(folder, name)
