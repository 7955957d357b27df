"""`animals.coats` selects the coats of a dataset. No body is built."""

import pytest

from synth import check
from synth.bodies.bank import Bank
from synth.bodies.species import get_posture_weights
from synth.errors import InputError

GOSLINGS = {"animals.coats": "gosling"}  # this coat never flies, splashes or spreads its wings


def get_coat_shares(species):
    return {name: coat.share for name, coat in species.coats.items() if coat.share}


def test_variants_follow_the_weights():
    bank = Bank(check("landes_dense", {"animals.coats": {"pied": 3, "pale": 1}}).species)
    coats = [bank.get_coat_name("alert", variant) for variant in range(40)]
    assert (coats.count("pied"), coats.count("pale")) == pytest.approx((30, 10), abs=1)
    assert set(coats) == {"pied", "pale"}


def test_weight_enables_a_coat_that_the_species_disables(tmp_path):
    (tmp_path / "goose.yaml").write_text("extends: landes_goose\ncoats: {pied: {share: 0}}")
    settings = {"animals.species": tmp_path / "goose.yaml", "animals.coats": "pied"}
    assert get_coat_shares(check("landes_dense", settings).species) == {"pied": 1}


def test_species_without_a_named_coat_keeps_its_other_coats():
    species = {"landes_goose": 2, "wild_goose": 1}
    mix = check("landes_dense", {"animals.species": species, "animals.coats": {"canada": 1, "pied": 0}}).mix
    assert list(map(get_coat_shares, mix.species)) == [{"grey": 0.8, "pale": 0.14}, {"canada": 1}]


def test_coats_override_inherited_postures_and_targets():
    checked = check("geese_outdoors", GOSLINGS)
    assert "swimming" in checked.recipe.animals.postures
    for requested in (checked.recipe.animals.postures, None):
        assert "flying" not in get_posture_weights(checked.species, requested)
    assert "animals.coats excludes the posture" in checked.switched_off[0]
    assert all("flying" not in str(target) for target in checked.recipe.coverage)


def test_later_layers_adapt_inherited_coats_and_targets(tmp_path):
    parent = tmp_path / "parent.yaml"
    target = "{name: pied birds, of: animals, when: {coat: pied}, at_least: 0.5}"
    parent.write_text(f"extends: landes_dense\nanimals.coats: pied\ncoverage: [{target}]")
    assert check(parent, {"animals.coats": "grey"}).recipe.coverage == ()
    assert not check(parent, {"animals.coats.grey": 9}).recipe.coverage[0].required
    assert check(parent, {"animals.species": "wild_goose"}).recipe.animals.coats is None


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"animals.coats": "goslin"}, "wild_goose has no coat goslin. Did you mean gosling?"),
        (GOSLINGS | {"animals.postures": "flying"}, "no coat of animals.coats is used in flying"),
        (
            GOSLINGS
            | {"coverage": [{"name": "a", "of": "animals", "when": {"coat": "canada"}, "at_least": 1}]},
            "animals.coats excludes the coat canada",
        ),
        (
            {"periods": {"night": GOSLINGS}},
            "animals.coats is the same for every frame",
        ),
    ],
)
def test_invalid_coats_give_one_error(settings, expected):
    with pytest.raises(InputError, match=r"^--set [^\n]*$") as error:
        check("geese_outdoors", settings)
    assert expected in str(error.value)
