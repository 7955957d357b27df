import pytest


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("when: {cuont: 3}", "cuont is not a metric of frames. Did you mean count?"),
        ("when: {posture: lying}", "posture is not a metric of frames. It is a metric of animals"),
        ("when: {count: many}", "count takes a number or a pair"),
        ("when: {posture: 3}\n  of: animals", "posture takes a name"),
        ("fill: {animals.cuont: 3}", "animals.cuont is not a setting. Did you mean animals.count?"),
        ("fill: {animals.count: [9, 3]}", "animals.count is a reversed range"),
        ("fill: {animals.species: duck}", "animals.species is the same for every frame"),
        ("fill: {image.width: 64}", "image.width is the same for every frame"),
    ],
)
def test_invalid_target_is_rejected_with_its_line(get_load_error, line, message):
    when = "" if line.startswith("when") else "when: {count: 3}"
    message_text = get_load_error(f"coverage:\n- name: custom\n  {line}\n  at_least: 0.1\n  {when}")
    assert message_text.startswith(f"farm.yaml:4: in target custom, {message}")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("measure: brightnes, at_most: 1", "brightnes is not a metric of frames. Did you mean brightness?"),
        ("measure: count", "there is no limit"),
        ("measure: count, at_least: 3, at_most: 1", "at_least is above at_most"),
    ],
)
def test_invalid_check_is_rejected(get_load_error, settings, message):
    assert get_load_error(f"checks: [{{name: custom, {settings}}}]").startswith(
        f"farm.yaml:2: in check custom, {message}"
    )


@pytest.mark.parametrize(
    ("measure", "action", "message"),
    [
        (
            "brightness",
            "scale: {animals.count: 2}",
            "animals.count cannot change after the image is rendered",
        ),
        ("count", "aim: {light.intensity: 0.4}", "aim adjusts only light.intensity, in a brightness check"),
        ("brightness", "aim: {light.kelvin: 0.4}", "aim adjusts only light.intensity"),
        ("brightness", "aim: {light.intensity: 40}", "aim takes a brightness between 0 and 1"),
        ("count", "scale: {animals.postures: 2}", "animals.postures is not a number or a range"),
        ("count", "scale: {camera.animal_span: 2}", "camera.animal_span is not a number or a range"),
        ("count", "scale: {camera.focal_mm: 2}", "camera.focal_mm is unused, since camera.hfov_deg"),
        ("count", "set: {camera.pitch: 100}", "camera.pitch must lie between -90 and 90"),
    ],
)
def test_invalid_correction_is_rejected_with_its_line(get_load_error, measure, action, message):
    message_text = get_load_error(f"""\
        camera: {{hfov_deg: 60}}
        checks:
          - name: custom
            measure: {measure}
            at_most: 1
            corrections:
              - name: fix
                {action}
    """)
    assert message_text.startswith(f"farm.yaml:9: in check custom, {message}")
