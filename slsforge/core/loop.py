"""The one loop: Pošík's (2010) Algorithm 1, for one run or for many in lockstep."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from slsforge.core import tree
from slsforge.core.generation import Generation, Sampling, Weights
from slsforge.core.lesson import Lesson
from slsforge.core.model import Array, Circumstances, Law, Model, Setup, Start
from slsforge.core.operators import squared_length
from slsforge.core.part import Part
from slsforge.core.plan import Plan
from slsforge.core.population import Offspring, Origin, Population, Request
from slsforge.core.runs import in_all, in_any
from slsforge.core.slots import Proposing, Reason, Shape
from slsforge.core.stream import Streams

LARGEST, SMALLEST = 1e145, 1e-145
"""The range of a center and a spread whose squares can still be summed."""
FIRST_START = Circumstances()
OUT_OF_RANGE = Reason(
    "breakdown", "The model left the range of floating-point numbers; its last sound state is kept."
)


class Loop:
    """Runs that share their sizes and their generation number.

    `runs` numbers them within their search. Its shape is that of the run axis: `()` for none.
    """

    def __init__(
        self,
        plan: Plan,
        start: Start,
        seeds: Sequence[np.random.SeedSequence],
        runs: Array,
        circumstances: Circumstances = FIRST_START,
    ) -> None:
        self.parts, self.sizes, self.runs = plan.parts, plan.sizes, runs
        self.streams = Streams(seeds, runs.shape)
        self.number = 0
        self.previous: Population | None = None
        self.offspring: Population | None = None
        self.request: Request | None = None
        self.published: dict[str, Array] = {}
        self._by_rank: dict[tuple[int, int], Weights] = {}

        parts, persistent = plan.parts, plan.parts.step.persistent
        sigma = np.full(runs.shape, start.sigma, dtype=float)[()]
        setup = Setup(
            sizes=self.sizes,
            center=start.center,
            sigma=sigma,
            scale=np.ones(runs.shape)[()] if persistent else sigma,
            memory=parts.memory,
            streams=self.streams,
            slot="step",
            notes=start.notes,
            persistent=persistent,
            circumstances=circumstances,
        )
        states = {slot: part.init(setup._replace(slot=slot)) for slot, part in self._slots()}
        self._set(states, start.center, parts.step.first_step(setup))

        # What a generation may pass over is decided once.
        self._idle = {slot for slot, part in self._slots() if part.__class__.update is Part.update}
        self._after_shape = [s for s in ("memory", "base", "switch") if s not in self._idle]
        self._proposing = [
            (slot, part)
            for slot in ("step", "shape", "center")
            if (part := getattr(parts, slot)).__class__.propose is not Proposing.propose
        ]
        self._shape_learns = parts.shape.__class__.learn is not Shape.learn
        self._weighted = not parts.shape.all_reads().isdisjoint(("weights", "signed-weights"))
        self._looks_back = plan.looks_back

    @np.errstate(all="ignore")
    def ask(self, count: int | None = None) -> Request:
        """The points to evaluate next. A new generation has `count` offspring, by default λ."""
        if self.request is None:
            self.offspring = self.sample(count or self.sizes.offspring)
            sampling = Sampling(self, "evaluation", self.sizes.offspring)
            self.states["evaluation"], self.request = self.parts.evaluation.request(
                self.states["evaluation"], self.offspring, sampling
            )
        return self.request

    @np.errstate(all="ignore")
    def tell(self, values: Array, extra: Population | None = None) -> Generation | None:
        """Take the request's values. If that ends a generation, learn from it and from `extra`."""
        assert self.offspring is not None, "tell follows ask"
        sampling = Sampling(self, "evaluation", self.sizes.offspring)
        self.states["evaluation"], outcome = self.parts.evaluation.receive(
            self.states["evaluation"], self.offspring, values, sampling
        )
        if isinstance(outcome, Request):
            self.request = outcome
            return None
        return self.learn(outcome if extra is None else outcome.join(extra))

    def sample(self, count: int) -> Population:
        """Draw x = center + step · A z, `count` times."""
        parts, states, sampling = self.parts, self.states, Sampling(self, "base", count)
        draws = parts.base.draw(states["base"], sampling.random, count, self.sizes.n)
        offspring = Offspring(self.model.law.from_base(draws))
        for slot, part in self._proposing:
            sampling.slot = slot
            offspring = part.propose(states[slot], offspring, sampling)
        return parts.selection.prepare(offspring.placed(self.model), sampling)

    def learn(self, offspring: Population) -> Generation:
        """Select among evaluated offspring, and put the questions one after the other."""
        parts, states, idle = self.parts, self.states.copy(), self._idle
        generation = self._select(offspring)
        published = generation.published

        def update(slot: str) -> Any:
            generation.slot, state = slot, states[slot]
            if state is None and slot in idle:
                return None
            part = getattr(parts, slot)
            state = states[slot] = part.update(state, generation)
            if state is not None:
                published.update(part.publish(state))
            return state

        if states["evaluation"] is not None:
            published.update(parts.evaluation.publish(states["evaluation"]))
        update("selection")
        generation.weights = self._weigh(update("usage"), generation)
        generation.next_step = parts.step.next_step(update("step"), generation)
        generation.next_center = parts.center.next_center(update("center"), generation)
        generation.reference = parts.reference.point(update("reference"), generation)
        if self._shape_learns:
            states["shape"] = self._teach(generation)
        for slot in self._after_shape:
            update(slot)
        generation.next_model = self._model(states, generation.next_center, generation.next_step)
        generation.next_model = parts.evaluation.revise(update("evaluation"), generation)
        self._advance(states, generation, parts.restart.reasons(update("restart"), generation))
        return generation

    def _select(self, offspring: Population) -> Generation:
        size, (_, usual, selected, _) = offspring.values.shape[-1], self.sizes
        sampling = Sampling(self, "selection", size)
        ranked = self.parts.selection.rank(self.states["selection"], offspring, sampling)
        if selected < usual < size:  # A larger generation keeps the recipe's selection pressure.
            selected = selected * size // usual
        return Generation(self, ranked, selected)

    def _weigh(self, state: Any, generation: Generation) -> Weights:
        counts = generation.count, generation.selected_count
        if (by_rank := self._by_rank.get(counts)) is None:
            by_rank = Weights(*self.parts.usage.by_rank(*counts))
            drawn = self.parts.base.correlation(counts[0])
            by_rank.correlation = self.parts.selection.correlation(drawn)
            self._by_rank = {counts: by_rank}
        weights = self.parts.usage.weigh(state, generation, by_rank)
        if "actual" in generation.traits:
            foreign = generation.traits["origin"][..., : weights.signed.shape[-1]] == Origin.FOREIGN
            signed = np.where(foreign, np.maximum(weights.signed, 0), weights.signed)
            weights = Weights(weights.positive, signed)
        weights.correlation = by_rank.correlation
        return weights

    def _teach(self, generation: Generation) -> Any:
        """The shape's new state. One that reads weights, where no point has any, stays as it is."""
        parts, old = self.parts, self.states["shape"]
        teaching = generation.weights.teaching if self._weighted else None
        if teaching is not None and not in_any(teaching):
            return old
        generation.slot = "shape"
        lesson = Lesson(generation, parts.memory, self.states["memory"], parts.step.persistent)
        new = parts.shape.learn(old, lesson)
        if teaching is not None:
            new = tree.where(teaching, new, old)
        generation.published.update(parts.shape.publish(new))
        return new

    def _advance(self, states: dict[str, Any], generation: Generation, reasons: Any) -> None:
        """Take the next model. A run whose numbers are out of range keeps its last one."""
        center, step, shape, _ = model = generation.next_model
        variance = step * step * shape.trace
        sound = (squared_length(center) + variance < LARGEST**2) & (variance > SMALLEST**2)
        generation.reasons = {}
        for reason, holds in reasons.items():
            if in_any(holds):
                generation.reasons[reason] = holds
        if in_all(sound):
            self.states, self.model, self.published = states, model, generation.published
        else:
            generation.reasons[OUT_OF_RANGE] = ~sound
            old = self.states, self.model.center, self.model.step
            self._set(*tree.where(sound, (states, center, step), old))
        generation.runs, generation.states = self.runs, self.states
        ranked, self.offspring, self.request = generation.population, None, None
        self.previous = ranked if self._looks_back else ranked.without_coordinates()
        self.number += 1

    def keep(self, mask: Array) -> None:
        """Drop the runs outside `mask`."""
        self.runs = self.runs[mask]
        self.streams.keep(mask)
        self._put(tree.take_runs(self._arrays(), mask))

    def snapshot(self) -> dict[str, Any]:
        """All that `restore` needs to go on bit for bit, as a tree of arrays and numbers."""
        streams = {slot: stream.snapshot() for slot, stream in self.streams.items()}
        return {"number": self.number, "streams": streams, **self._arrays()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.number = snapshot["number"]
        for slot, stream in snapshot["streams"].items():
            self.streams[slot].restore(stream)
        self._put({**snapshot, "states": tree.retyped(snapshot["states"], self.states)})

    def _arrays(self) -> dict[str, Any]:
        return {
            "states": dict(self.states),
            "center": self.model.center,
            "step": self.model.step,
            "previous": self.previous,
            "offspring": self.offspring,
            "request": self.request,
        }

    def _put(self, arrays: dict[str, Any]) -> None:
        self._set(dict(arrays["states"]), arrays["center"], arrays["step"])
        self.previous, self.offspring = arrays["previous"], arrays["offspring"]
        self.request = arrays["request"]

    def _set(self, states: dict[str, Any], center: Array, step: Array) -> None:
        self.states, self.model = states, self._model(states, center, step)
        self.published = {}
        for slot, part in self._slots():
            if states[slot] is not None:
                self.published.update(part.publish(states[slot]))

    def _model(self, states: dict[str, Any], center: Array, step: Array) -> Model:
        law = Law(self.parts.base, self.parts.switch.laws(states["switch"]))
        return Model(center, step, self.parts.shape.operator(states["shape"]), law)

    def _slots(self) -> Any:
        return attrs.asdict(self.parts, recurse=False).items()
