import hashlib
import time as clock
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from subprocess import CalledProcessError

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from hypothesis import given
from hypothesis import strategies as st
from support import needs
from support.authority import Authority, serving, tool

from foreseal.errors import Failed, InvalidInput, Mismatch
from foreseal.trust import der
from foreseal.trust.timestamps import request_token, token_time, verify_token

ENTRY = b"entry"
DIGEST = hashlib.sha256(ENTRY).hexdigest()
SEQUENCE = 0x30


def with_certificates(encoded, change, way=(1, 1, 0, 3)):
    parts = der.children(encoded)
    if way:
        parts[way[0]] = with_certificates(parts[way[0]], change, way[1:])
    return der.element(encoded[0], *(parts if way else change(parts)))


def test_openssl_accepts_the_token_and_reads_the_same_time(authority):
    token = request_token(authority.url, ENTRY)
    (authority.folder / "entry").write_bytes(b"entry")
    (authority.folder / "token").write_bytes(token)
    assert b"OK" in authority.openssl("ts -verify -data entry -in token -CAfile root.pem")
    text = authority.openssl("ts -reply -in token -text").decode()
    printed = text.partition("Time stamp: ")[2].partition(" GMT")[0]
    expected = datetime.strptime(printed, "%b %d %H:%M:%S %Y").replace(tzinfo=UTC)
    assert token_time(token, DIGEST) == verify_token(token, DIGEST, authority.roots) == expected


def test_certificates_may_come_in_any_order(authority):
    token = request_token(authority.url, ENTRY)
    for change in (sorted, lambda parts: sorted(parts, reverse=True)):
        reordered = with_certificates(token, change)
        assert verify_token(reordered, DIGEST, authority.roots) == token_time(token, DIGEST)


def test_only_the_reviewers_roots_and_the_right_entry_count(authority, tmp_path):
    token = request_token(authority.url, ENTRY)
    with pytest.raises(Mismatch, match="does not verify"):
        verify_token(token, DIGEST, Authority(tmp_path).roots)
    with pytest.raises(Mismatch, match="not about"):
        token_time(token, "0" * 64)
    with pytest.raises(InvalidInput, match="no PEM"):
        verify_token(token, DIGEST, tmp_path / "tsa.cnf")


def test_no_changed_byte_changes_the_verified_time(authority):
    token = request_token(authority.url, ENTRY)
    time, refused = token_time(token, DIGEST), 0
    for at in range(len(token)):
        changed = token[:at] + bytes([token[at] ^ 1]) + token[at + 1 :]
        try:
            assert verify_token(changed, DIGEST, authority.roots) == time
        except Mismatch:
            refused += 1
    # The spare copy of the root is a part that nothing signs.
    assert refused > len(token) / 2


@given(st.binary())
def test_arbitrary_bytes_are_no_token(noise):
    for token in (noise, der.element(SEQUENCE, noise)):
        with pytest.raises(Mismatch):
            token_time(token, DIGEST)


def test_a_server_that_is_down_or_replays_gives_no_token(authority):
    earlier = request_token(authority.url, ENTRY)
    for reply, cause in [(earlier, "another request"), (b"<html>", "not a granted")]:
        authority.reply = lambda query, reply=reply: reply
        with pytest.raises(Failed, match=cause):
            request_token(authority.url, ENTRY)
    authority.down = True
    with pytest.raises(Failed, match="did not answer"):
        request_token(authority.url, ENTRY)


def test_a_home_made_token_fails_though_it_carries_its_own_root(authority, tmp_path):
    home = Authority(tmp_path)
    authority.reply = home.reply
    token = request_token(authority.url, ENTRY)
    assert verify_token(token, DIGEST, home.roots)
    with pytest.raises(Mismatch, match="does not verify"):
        verify_token(token, DIGEST, authority.roots)


def status_info(status, *details):
    return der.element(SEQUENCE, der.element(der.INTEGER, bytes([status])), *details)


def free_text(text):
    return der.element(SEQUENCE, der.element(0x0C, text.encode()))


def with_status(token, *status):
    return der.element(SEQUENCE, status_info(*status), der.children(token)[1])


@pytest.mark.parametrize(
    "change",
    [
        lambda token: with_status(token, 1, free_text("another policy")),
        # These tags mark attribute certificates of versions 1 and 2 (RFC 5652, section 10.2.2).
        lambda token: with_certificates(token, lambda parts: [*parts, b"\xa1" + parts[0][1:]]),
        lambda token: with_certificates(token, lambda parts: [b"\xa2" + parts[0][1:], *parts]),
    ],
    ids=["grantedWithMods", "attributes-1", "attributes-2"],
)
def test_what_other_authorities_send_is_accepted(authority, tmp_path, change):
    reply = authority.reply
    authority.reply = lambda query: change(reply(query))
    token = request_token(authority.url, ENTRY)
    assert abs(verify_token(token, DIGEST, authority.roots) - datetime.now(UTC)).seconds < 60
    with pytest.raises(Mismatch, match="does not verify"):
        verify_token(token, DIGEST, Authority(tmp_path).roots)
    for status in range(2, 7):
        with pytest.raises(Mismatch, match="not a granted"):
            token_time(with_status(token, status), DIGEST)


def test_a_refusal_gives_the_authoritys_reason(authority, lab):
    settings = authority.folder / "tsa.cnf"
    settings.write_text(settings.read_text().replace("digests = sha256", "digests = sha512"))
    owed = lab.register(protocol=f'evidence = {{ timestamp_server = "{authority.url}" }}').err
    for said in (owed, lab.refused("stamp", "trial", expect=4)):
        assert "badAlg" in said
        assert "Message digest algorithm is not supported" in " ".join(said.split())

    failure = der.element(der.BIT_STRING, b"\x06\x00\x02\x00\x40")
    refusal = der.element(SEQUENCE, status_info(2, free_text("\x1b[2J" + "x" * 9999), failure))
    authority.reply = lambda query: refusal
    with pytest.raises(Failed, match=r"timeNotAvailable.*systemFailure") as error:
        request_token(authority.url, ENTRY)
    assert error.value.message.isprintable()
    assert len(error.value.message) < 600


def answering(routes):
    """Serve a status, a location and a body for each path."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, location, body = routes[self.path]
            self.send_response(status)
            if location:
                self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(body)

    return serving(Handler)


def test_redirects_that_keep_the_query_are_followed_and_other_answers_explained(authority):
    routes = {
        "/first": (307, "second", b""),
        "/second": (308, authority.url, b""),
        "/loop": (307, "/loop", b""),
        "/moved": (301, "/first", b""),
        "/file": (307, authority.roots.as_uri(), b""),
        "/limit": (429, None, b"Ten a day."),
        "/waiting": (400, None, der.element(SEQUENCE, status_info(3))),
    }
    with answering(routes) as url:
        assert verify_token(request_token(f"{url}/first", ENTRY), DIGEST, authority.roots)
        for path, cause in [
            ("loop", "more than 5 times"),
            ("moved", "/first' with HTTP 301"),
            ("file", "redirects to 'file:"),
            ("limit", "refused: HTTP 429, 'Ten a day.'"),
            ("waiting", "refused: status waiting"),
        ]:
            with pytest.raises(Failed, match=cause):
                request_token(f"{url}/{path}", ENTRY)


def test_the_manuals_openssl_line_outlives_a_certificate(authority):
    folder, token = authority.folder, request_token(authority.url, ENTRY)
    (folder / "ENTRY.json").write_bytes(ENTRY)
    (folder / "TOKEN").write_bytes(token)
    # Reissued once the token is made, the root can expire at once without a race.
    end = token_time(token, DIGEST) + timedelta(seconds=1)
    root = x509.load_pem_x509_certificate(authority.roots.read_bytes())
    key = serialization.load_pem_private_key((folder / "root.key").read_bytes(), None)
    expiring = x509.CertificateBuilder(
        root.issuer, root.subject, key.public_key(), 1, end - timedelta(1), end, [*root.extensions]
    ).sign(key, hashes.SHA256())
    (folder / "tsa-root.pem").write_bytes(expiring.public_bytes(serialization.Encoding.PEM))
    clock.sleep(max(0, end.timestamp() + 1.1 - clock.time()))

    manual = (needs.ROOT / "docs/reference/evidence.md").read_text()
    (block,) = [part for part in manual.split("```") if "\nopenssl ts -verify" in part]
    lines = block.removeprefix("text")
    assert b"Verification: OK" in tool("sh", "-ec", lines, cwd=folder)
    assert verify_token(token, DIGEST, folder / "tsa-root.pem") < end
    with pytest.raises(CalledProcessError) as error:
        authority.openssl("ts -verify -data ENTRY.json -in TOKEN -CAfile tsa-root.pem")
    assert b"expired" in error.value.stderr
