"""Processes that have learned, kept for optimizers that come back to a candidate for more examples."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from weakref import WeakValueDictionary

from ..errors import WorldFault
from ..meter import Account, Payment, uncapped
from ..models.types import Usage
from .attempt import Setting
from .result import Outcome
from .session import Session

IDLE = 8

_Key = tuple[str, str, int]  # source, task, seed


class Pool:
    def __init__(self) -> None:
        self._ready: dict[_Key, Session] = {}  # the most recently used is last
        self._users: Counter[Session] = Counter()
        self._locks: WeakValueDictionary[_Key, asyncio.Lock] = WeakValueDictionary()

    async def learn(self, source: str, setting: Setting, seed: int, account: Account) -> tuple[Outcome, str]:
        session, outcome, trace = await _learned(source, setting, seed, account)
        if not outcome.error:
            self._keep((source, setting.task.name, seed), session)
        return outcome, trace

    @asynccontextmanager
    async def lend(
        self, source: str, setting: Setting, seed: int, pay: Payment, shared: bool
    ) -> AsyncIterator[Session]:
        """A process that has learned. Learning again costs nothing: the cache has all of its calls."""
        if not shared:
            with closing(await _relearned(source, setting, seed, pay)) as session:
                yield session
            return
        key = (source, setting.task.name, seed)
        async with self._locks.setdefault(key, asyncio.Lock()):
            known = self._ready.get(key)
            session = known if known and not known.lost else await _relearned(source, setting, seed, pay)
            self._users[session] += 1
            self._keep(key, session)
        try:
            yield session
        finally:
            self._users[session] -= 1
            if not self._users[session]:
                del self._users[session]
                if self._ready.get(key) is not session:
                    session.close()

    async def rest(self) -> None:
        """Ends the spare forks of processes that nobody is using."""
        for session in [session for session in self._ready.values() if session not in self._users]:
            await session.drop_spares()

    def _keep(self, key: _Key, session: Session) -> None:
        replaced = self._ready.pop(key, session)
        if replaced is not session and replaced not in self._users:
            replaced.close()
        self._ready[key] = session
        for idle in [key for key, session in self._ready.items() if session not in self._users][:-IDLE]:
            self._ready.pop(idle).close()

    def close(self) -> None:
        for session in {*self._ready.values(), *self._users}:
            session.close()
        self._ready.clear()


async def _learned(
    source: str, setting: Setting, seed: int, account: Account
) -> tuple[Session, Outcome, str]:
    account.spent = Usage()  # a stream that the world broke off is not the harness's cost
    session = Session(source, setting.task.domain, setting.limits)
    try:
        outcome, trace = await setting.learn(session, seed, account)
    except BaseException:
        session.close()
        raise
    if outcome.error:
        session.close()
    return session, outcome, trace


async def _relearned(source: str, setting: Setting, seed: int, pay: Payment) -> Session:
    session, outcome, _ = await _learned(source, setting, seed, uncapped(pay))
    if outcome.error:
        raise WorldFault(f"a harness that had learned once could not do so again: {outcome.error}")
    return session
