"""The pytest fixture `kernelmark`, which gathers one record for the run and fails wrong kernels."""

from typing import Unpack

import pytest

from . import _api, _native
from ._inputs import Source
from ._options import Keywords
from ._results import Comparison, Result
from ._trial import Kernel

_RECORD = pytest.StashKey[_native.Record]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernelmark")
    group.addoption("--kernelmark-json", metavar="FILE", help="Save one record of every result")
    group.addoption(
        "--kernelmark-fail-slower",
        metavar="PERCENT",
        help="Fail a test whose second kernel is shown to be slower by more than this, such as 2%%",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Refuses a bad option before any test has run."""
    try:
        if limit := config.getoption("--kernelmark-fail-slower"):
            _native.Options([("fail-slower", limit)])
        if path := config.getoption("--kernelmark-json"):
            if getattr(config.option, "numprocesses", None):
                raise ValueError("tests that run side by side spoil each other's times; drop -n")
            _native.Record.ensure_can_save(config.invocation_params.dir / path)
    except (ValueError, OSError) as error:
        raise pytest.UsageError(f"kernelmark: {error}") from None


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if _RECORD in config.stash:
        terminalreporter.section("kernelmark")
        terminalreporter.write_line(config.stash[_RECORD].text())


def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    if path := config.getoption("--kernelmark-json"):
        config.stash.get(_RECORD, _native.Record()).save(config.invocation_params.dir / path)


class Fixture:
    """The functions of the module `kernelmark`. A case is named after its test by default."""

    do_bench = staticmethod(_api.do_bench)

    def __init__(self, config: pytest.Config, test: str) -> None:
        self._config, self._test = config, test

    def _named(self, options: Keywords) -> Keywords:
        return {"name": self._test, **options}

    def _keep(self, found: Result | Comparison, *results: Result) -> None:
        __tracebackhide__ = True
        if _RECORD not in self._config.stash:
            self._config.stash[_RECORD] = _native.Record()
        self._config.stash[_RECORD].add(found._record)
        if any(result.status not in ("ok", "unverified") for result in results):
            pytest.fail(str(found), pytrace=False)

    def check(
        self,
        kernel: Kernel,
        inputs: Source,
        reference: Kernel | None = None,
        **options: Unpack[Keywords],
    ) -> Result:
        result = _api.check(kernel, inputs, reference, **self._named(options))
        self._keep(result, result)
        return result

    def run(
        self,
        kernel: Kernel,
        inputs: Source,
        reference: Kernel | None = None,
        **options: Unpack[Keywords],
    ) -> Result:
        result = _api.run(kernel, inputs, reference, **self._named(options))
        self._keep(result, result)
        return result

    def assert_right(
        self, kernel: Kernel, inputs: Source, reference: Kernel, **options: Unpack[Keywords]
    ) -> Result:
        result = self.check(kernel, inputs, reference, **options)
        if not result.ok:
            pytest.fail(str(result), pytrace=False)
        return result

    def compare(
        self,
        a: Kernel,
        b: Kernel,
        inputs: Source,
        reference: Kernel | None = None,
        **options: Unpack[Keywords],
    ) -> Comparison:
        options.setdefault("fail_slower", self._config.getoption("--kernelmark-fail-slower"))
        comparison = _api.compare(a, b, inputs, reference, **self._named(options))
        self._keep(comparison, comparison.a, comparison.b)
        if comparison.gate == "tripped":
            pytest.fail(str(comparison), pytrace=False)
        return comparison


@pytest.fixture
def kernelmark(request: pytest.FixtureRequest) -> Fixture:
    """The functions of the module `kernelmark`, which here fail the test on a wrong kernel."""
    return Fixture(request.config, request.node.name)
