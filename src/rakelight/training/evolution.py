"""A genetic algorithm over a network's weights. DEAP selects and breeds; the operators take whole arrays."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from deap import algorithms, base, tools
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from rakelight.core.config import Section
from rakelight.core.preprocessing import Floats
from rakelight.core.progress import track

Chance = Annotated[float, Field(ge=0, le=1)]


class Evolution(Section):
    population: Annotated[int, Field(ge=2, le=1000)] = 20
    generations: NonNegativeInt = 30
    elite: PositiveInt = 2
    """The fittest individuals, which enter the next generation unchanged."""
    crossover: Chance = 0.5
    mutation: Chance = 0.05
    """The share of a child's genes that are changed."""
    mutation_size: PositiveFloat = 0.5
    """In standard deviations of the gene's layer at the random start."""


class _Fitness(base.Fitness):
    weights = (1.0,)


class Individual:
    """Operators replace `genes` and never write into it, so copies can share it."""

    def __init__(self, genes: Floats) -> None:
        self.genes, self.fitness = genes, _Fitness()


@dataclass(frozen=True)
class Evolved:
    ranked: list[Floats]
    """The last generation, fittest first."""
    best_fitness: list[float]
    """In each generation, from the random start on."""
    evaluations: int


def evolve(
    start: Sequence[Floats],
    fitness: Callable[[Floats], float],
    spreads: Floats,
    options: Evolution,
    seed: int,
) -> Evolved:
    """Tournament selection, two-point crossover and Gaussian mutation, with elitism."""
    rng = np.random.default_rng(seed)
    length = len(spreads)

    def mate(one: Individual, other: Individual) -> tuple[Individual, Individual]:
        first, last = np.sort(rng.integers(0, length + 1, 2))
        ours, theirs = one.genes.copy(), other.genes.copy()
        ours[first:last], theirs[first:last] = other.genes[first:last], one.genes[first:last]
        return Individual(ours), Individual(theirs)

    def mutate(one: Individual) -> tuple[Individual]:
        genes = one.genes.copy()
        places = rng.choice(length, rng.binomial(length, options.mutation), replace=False)
        genes[places] += rng.normal(0, options.mutation_size, len(places)) * spreads[places]
        return (Individual(genes),)

    def ranked(elite: list[Individual], newcomers: list[Individual]) -> list[Individual]:
        for individual in newcomers:
            individual.fitness.values = (np.nan_to_num(fitness(individual.genes), nan=-1e30),)
        return tools.selBest(elite + newcomers, len(start))

    toolbox = base.Toolbox()
    toolbox.register("clone", lambda one: Individual(one.genes))
    toolbox.register("mate", mate)
    toolbox.register("mutate", mutate)
    elite = min(options.elite, len(start) - 1)
    callers_state = random.getstate()
    random.seed(seed)  # DEAP draws from the global generator
    try:
        population = ranked([], [Individual(genes) for genes in start])
        best = [population[0].fitness.values[0]]
        for _ in track(range(options.generations), "Evolving, generation"):
            parents = tools.selTournament(population, len(start) - elite, tournsize=3)
            population = ranked(
                population[:elite], algorithms.varAnd(parents, toolbox, options.crossover, 1.0)
            )
            best.append(population[0].fitness.values[0])
    finally:
        random.setstate(callers_state)
    evaluations = len(start) + options.generations * (len(start) - elite)
    return Evolved(
        [individual.genes for individual in population], [float(value) for value in best], evaluations
    )
