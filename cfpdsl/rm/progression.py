"""LTLf to a minimal automaton, by progression.

A formula unfolds into one BDD: on top the atoms of the present letter, then `more` (whether the
trace goes on), then a variable for each subformula that the next position may be asked to satisfy.
What hangs below the atoms is a state. The operands of a top-level connective compile apart,
unless they are small.

A state also remembers, for each past operator, what held at the position before: true, false, or,
where that looked ahead, a function of the same variables.
"""

from __future__ import annotations

from collections.abc import Iterable

from cfpdsl.ops import Atom, Formula
from cfpdsl.ops.formula import BOOLEAN, PAST
from cfpdsl.rm.automaton import Automaton, States
from cfpdsl.rm.bdd import Bdd, Node
from cfpdsl.rm.limits import MAX_NODES, MAX_STATES, too_many_nodes, too_many_states
from cfpdsl.rm.minimise import minimise
from cfpdsl.rm.product import intersection, product
from cfpdsl.rm.table import cutter

Term = tuple[str, tuple[int, ...], int]
"""A subformula: its operator, its operands' numbers, and its bound or its atom's level."""

_CONNECTIVES = BOOLEAN - {"atom"}
# "within" and "at_least" come in families that differ only in their bound. A family's variables
# lie next to each other, each implying those below it, and share their level's high bits.
_FAMILY = 20
# Below those families lie the variables of plain operators, which need no tidying. Lowest are
# those of atoms, in the atoms' order, so advancing renames them.
_PLAIN, _ATOMS = 1 << 20, 1 << 21
# Up to so many temporal operators, one progression is quicker than a product: of any operands,
# and of those that share an atom.
_TINY, _SMALL = 4, 8


class Compiler:
    """Compiles formulas. Level i tests `atoms[i]`: those given, then others as they appear."""

    def __init__(self, atoms: Iterable[Atom] = ()) -> None:
        self.bdd = Bdd()
        self.atoms = {atom: level for level, atom in enumerate(atoms)}
        self.more = 0
        self._levels: dict[str, int] = {}
        self._terms: list[Term] = []
        self._temporal: list[int] = []  # how many temporal operators, with bounds spelt out
        self._reads: list[int] = []  # which atoms, as bits that distant levels share
        self._numbers: dict[Term, int] = {}
        self._now: dict[int, int] = {}
        self._later: dict[int, int] = {}
        self._families: dict[object, int] = {}
        self._meaning: dict[int, int] = {}
        self._advanced = {0: 0, 1: 1}
        self._tidied: dict[int, int] = {}
        self._before: dict[int, int] = {}
        self._looks_back = False

    def automaton(self, formula: Formula) -> Automaton:
        term = self._read(formula, {})
        self.more, self._looks_back = len(self.atoms), formula.past
        return self._compose(term, _TINY)

    def condition(self, guard: Formula) -> int:
        """The BDD of a formula with no temporal operator."""
        return self._unfold(self._read(guard, {}))

    def _term(self, op: str, args: tuple[int, ...] = (), bound: int = 0) -> int:
        key, terms = (op, args, bound), self._terms
        found = self._numbers.setdefault(key, len(terms))
        if found == len(terms):
            terms.append(key)
            temporal = 0 if op in BOOLEAN else 1 + bound
            reads = 1 << bound % 60 if op == "atom" else 0
            for arg in args:
                temporal += self._temporal[arg]
                reads |= self._reads[arg]
            self._temporal.append(temporal)
            self._reads.append(reads)
        return found

    def _read(self, formula: Formula, done: dict[int, int]) -> int:
        """The formula's term. `done` has those of its parts, by `id`, since they may be shared."""
        atom = formula.atom
        found = done.get(key := id(atom or formula))
        if found is not None:
            return found
        if atom:
            level = self.atoms.setdefault(atom, len(self.atoms))
            found = self._term("atom", (), self._levels.setdefault(atom.label, level))
        else:
            args = []
            for arg in formula.args:
                args.append(self._read(arg, done))
            found = self._rewrite(formula.op, tuple(args), formula.bound)
        done[key] = found
        return found

    def _rewrite(self, op: str, args: tuple[int, ...], bound: int | None) -> int:
        """The term of an operator, in those that `_unfold` knows."""
        if op == "once":
            return self._term("since", (self._term("true"), *args))
        if op == "historically":
            return self._not(self._term("since", (self._term("true"), self._not(args[0]))))
        if bound is None:
            return self._deadline(op, args) if op in ("or", "and") else self._term(op, args)
        if bound >= MAX_STATES - 2:
            raise too_many_states()
        if op == "F":
            return self._term("within", args, bound)
        if op == "G":
            return self._not(self._term("within", (self._not(args[0]),), bound))
        if op == "at_least":
            return self._term(op, args, bound) if bound else self._term("true")
        return self._not(self._term("at_least", args, bound + 1))

    def _not(self, term: int) -> int:
        op, args, _ = self._terms[term]
        return args[0] if op == "not" else self._term("not", (term,))

    def _deadline(self, op: str, args: tuple[int, ...]) -> int:
        """Read `p | X(p | X p)` and `p & WX(p & WX p)` as the bounded forms that they spell out."""
        step, later, _ = self._terms[args[-1]]
        if len(args) == 2 and step == ("X" if op == "or" else "WX"):
            now, rest = (t if op == "or" else self._not(t) for t in (args[0], later[0]))
            inner, of, bound = self._terms[rest]
            if rest == now or (inner, of) == ("within", (now,)):
                made = self._term("within", (now,), 1 if rest == now else bound + 1)
                return made if op == "or" else self._not(made)
        return self._term(op, args)

    def _compose(self, term: int, small: int) -> Automaton:
        (op, args, _), temporal = self._terms[term], self._temporal
        if op not in _CONNECTIVES or temporal[term] <= small:
            return self._progress(term)
        if op == "not":
            return self._compose(args[0], small).negated()
        if max(map(temporal.__getitem__, args)) == temporal[term]:  # only one is temporal
            return self._progress(term)
        if op in ("xor", "iff"):
            a, b = (self._compose(arg, _SMALL) for arg in args)
            differ = minimise(product(a, b, differ=True))
            return differ if op == "xor" else differ.negated()
        if op != "and":
            args = tuple(map(self._not, args)) if op == "or" else (args[0], self._not(args[1]))
        every = intersection(self._compose(part, _SMALL) for part in self._bundled(args))
        return every if op == "and" else every.negated()

    def _bundled(self, conjuncts: Iterable[int]) -> list[int]:
        """The same conjunction, in which a term joins one of the last few that share an atom."""
        temporal, reads, bundles = self._temporal, self._reads, list[int]()
        for term in sorted(conjuncts, key=temporal.__getitem__):
            for i, other in enumerate(reversed(bundles[-8:])):
                if reads[other] & reads[term] and 0 < temporal[other] + temporal[term] <= _SMALL:
                    bundles[~i] = self._term("and", (term, other))
                    break
            else:
                bundles.append(term)
        return bundles

    def _progress(self, term: int) -> Automaton:
        if self._looks_back and (past := self._past(term)):
            return self._progress_with_past(term, past)
        source, more, states = self.bdd.nodes, self.more, States(self._unfold(term))
        nodes: dict[Node, int] = {}

        def state(f: int) -> int:
            level, ending, going = source[f]
            if level != more:
                ending = going = f
            return states.number(self._advance(self._tidy(going)), ending == 1)

        cut = cutter(self.bdd, more, state, nodes)
        roots = [cut(f) for f in states.keys]  # which grows meanwhile
        return minimise(Automaton(list(nodes), roots, states.accepting))

    def _past(self, term: int) -> list[int]:
        """The past operators in a term."""
        inside, seen = [term], {term}
        for at in inside:  # grows meanwhile
            inside += [arg for arg in set(self._terms[at][1]) if arg not in seen]
            seen.update(self._terms[at][1])
        return [at for at in inside if self._terms[at][0] in PAST]

    def _progress_with_past(self, term: int, past: list[int]) -> Automaton:
        """As `_progress`, where what is to be remembered reads the letter along with the term."""
        source, more = self.bdd.nodes, self.more
        kept = [self._terms[p][1][0] if self._terms[p][0] == "previously" else p for p in past]
        nodes: dict[Node, int] = {}
        states = States((self._postpone(term), *(0 for _ in past)))
        done: dict[tuple[int, ...], int] = {}

        def split(functions: tuple[int, ...], level: int, side: int) -> tuple[int, ...]:
            return tuple(source[f][side] if source[f][0] == level else f for f in functions)

        def cut(functions: tuple[int, ...]) -> int:
            if functions[0] < 2:  # the verdict is final, so the past no longer matters
                functions = functions[:1]
            if functions not in done:
                level = min(source[f][0] for f in functions)
                if level < more:
                    low, high = cut(split(functions, level, 1)), cut(split(functions, level, 2))
                    done[functions] = (
                        low if low == high else nodes.setdefault((level, low, high), len(nodes))
                    )
                else:
                    key = tuple(map(self._tidy, split(functions, more, 2)))
                    done[functions] = ~states.number(key, split(functions[:1], more, 1) == (1,))
                if len(done) > MAX_NODES:
                    raise too_many_nodes()
            return done[functions]

        roots = []
        for asked, *before in states.keys:  # which grows meanwhile
            self._now, self._advanced, self._before = {}, {0: 0, 1: 1}, dict(zip(past, before))
            ahead = map(self._unfold, kept if asked > 1 else ())
            roots.append(cut((self._advance(asked), *ahead)))
        return minimise(Automaton(list(nodes), roots, states.accepting))

    def _unfold(self, term: int) -> int:
        """What the term asks of this letter and of the next position."""
        found = self._now.get(term)
        if found is not None:
            return found
        bdd, (op, args, bound) = self.bdd, self._terms[term]
        if op == "atom":
            found = bdd.node(bound)
        elif op in _CONNECTIVES:
            now = []
            for arg in sorted(args, key=self._rank) if len(args) > 3 else args:
                now.append(self._unfold(arg))
            found = bdd.connect(op, now)
        elif op in ("X", "WX"):
            found = self._next(args[0], op == "WX")
        elif op == "last":
            found = bdd.node(self.more, 1, 0)
        elif op == "previously":
            found = self._advance(self._before[term])
        else:
            f, g = self._unfold(args[0]), self._unfold(args[-1])
            if op == "F":
                found = bdd.ite(self._first_step(args[0]) or f, f, self._next(term, False))
            elif op == "G":
                found = bdd.both(f, self._next(term, True))
            elif op in ("U", "W"):
                found = bdd.either(g, bdd.both(f, self._next(term, op == "W")))
            elif op == "R":
                found = bdd.both(g, bdd.either(f, self._next(term, True)))
            elif op == "since":
                found = bdd.either(g, bdd.both(f, self._advance(self._before[term])))
            elif op == "within":
                rest = self._next(self._term(op, args, bound - 1), False) if bound else 0
                found = bdd.either(f, rest)
            else:
                rest = self._next(self._term(op, args, bound - 1), False) if bound > 1 else 1
                found = bdd.ite(f, rest, self._next(term, False))
        self._now[term] = found
        return found

    def _rank(self, term: int) -> tuple[bool, int, int]:
        """Operands join last to first: what constrains this letter alone keeps the rest small."""
        f = self._unfold(term)
        return not self._temporal[term], self.bdd.nodes[f][0], f

    def _first_step(self, term: int) -> int | None:
        """The Boolean `p` of `p & X F q` or `p & F q`, which holds at the first `p` or never."""
        op, args, _ = self._terms[term]
        if op == "and" and self._temporal[term] == self._temporal[args[-1]]:
            op, later, _ = self._terms[args[-1]]
            if (self._terms[later[0]][0] if op == "X" else op) == "F":
                return self.bdd.connect("and", [self._unfold(arg) for arg in args[:-1]])
        return None

    def _next(self, term: int, weak: bool) -> int:
        return self.bdd.node(self.more, int(weak), self._postpone(term))

    def _postpone(self, term: int) -> int:
        """The term at the next position, given that there is one."""
        found = self._later.get(term)
        if found is not None:
            return found
        bdd, (op, args, bound) = self.bdd, self._terms[term]
        if op in _CONNECTIVES:
            found = bdd.connect(op, [self._postpone(arg) for arg in args])
        else:
            counted = op in ("within", "at_least")
            family = self._families.setdefault((op, args) if counted else term, len(self._families))
            if not counted:
                family = _ATOMS + bound if op == "atom" else _PLAIN + family
            level = (self.more + 1 + family) << _FAMILY
            if counted:
                level += bound if op == "within" else MAX_STATES - bound
            self._meaning[level] = term
            found = bdd.node(level)
            # `b` implies `a U b`. Unless that is spelt out, nested untils make a state per subset.
            inner = self._terms[args[-1]][0] if args else ""
            if op in ("U", "W") and inner in ("U", "W", "F"):
                found = bdd.either(found, self._postpone(args[-1]))
            elif op == "R" and inner in ("R", "G"):
                found = bdd.both(found, self._postpone(args[-1]))
        self._later[term] = found
        return found

    def _advance(self, f: int) -> int:
        """Move on by one position: put each variable's unfolding in its place."""
        found = self._advanced.get(f)
        if found is None:
            level, low, high = self.bdd.nodes[f]
            test = self._unfold(self._meaning[level])
            found = self._advanced[f] = self.bdd.ite(test, self._advance(high), self._advance(low))
        return found

    def _tidy(self, f: int) -> int:
        """Drop the tests that another of their family decides: of two deadlines, the later one."""
        nodes = self.bdd.nodes
        level, low, high = nodes[f]
        family = level >> _FAMILY
        found = f if family >= _PLAIN else self._tidied.get(f)
        if found is None:
            while nodes[high][0] >> _FAMILY == family:
                high = nodes[high][2]
            low, high = self._tidy(low), self._tidy(high)
            needless = nodes[low][0] >> _FAMILY == family and nodes[low][2] == high
            found = self._tidied[f] = low if needless else self.bdd.node(level, low, high)
        return found
