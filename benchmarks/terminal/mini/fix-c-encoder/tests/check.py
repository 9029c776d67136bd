import subprocess

program = "/tmp/check/rle"
subprocess.run(["cc", "-o", program, "/app/rle.c"], check=True, timeout=20)


def rle(mode, data):
    done = subprocess.run([program, mode], input=data, capture_output=True, timeout=5)
    return done.returncode, done.stdout


CASES = {
    "no input": (b"", b""),
    "text": (b"aaabcc\n", b"\x03a\x01b\x02c\x01\n"),
    "every byte": (bytes(range(256)), b"".join(bytes([1, byte]) for byte in range(256))),
    "a leading 0xff": (b"\xff\xff\x00\x00\x00", b"\x02\xff\x03\x00"),
    "a run of 255": (b"x" * 255, b"\xffx"),
    "a run of 256": (b"x" * 256, b"\xffx\x01x"),
    "a long run": (b"z" * 255_200, b"\xffz" * 1000 + b"\xc8z"),
}
for name, (plain, encoded) in CASES.items():
    assert rle("e", plain) == (0, encoded), f"encoding fails on {name}"
    assert rle("d", encoded) == (0, plain), f"decoding fails on {name}"
for damaged in (b"\x02a\x03", b"\x01a\x00b"):
    assert rle("d", damaged)[0] == 1, f"decoding accepts {damaged}"
