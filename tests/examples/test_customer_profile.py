import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "customer_profile.py"


@pytest.mark.slow
def test_the_profile_follows_the_change_of_plan(tmp_path, monkeypatch, capsys):
    """With no key, the plan goes from free to pro, keeps its history, and is shown in the agent's next thread."""
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")
    printed = capsys.readouterr().out
    assert "Customer(name='Mara', plan='free', devices=['Pixel 9'])" in printed
    assert "Customer(name='Mara', plan='pro', devices=['Pixel 9', 'iPad'])" in printed
    assert "plan: free, from: Hi, I'm Mara" in printed and "plan: pro, from: I upgraded" in printed
    last_prompt = example["stand_ins"]["model"].prompts[-1][-1].text
    assert "plan: pro" in last_prompt and "plan: free" not in last_prompt
