"""Fails, whether it is run by pytest or as a script."""


def test_outputs() -> None:
    raise AssertionError("this test must fail")


if __name__ == "__main__":
    test_outputs()
