from luff.terminal.menu import Choice, Menu


def rows(choices, columns):
    return ["".join(text for _, text in line) for line in Menu(choices, print).lines(columns, 8)]


def test_details_stand_in_one_column_beside_a_label_of_over_half_the_width():
    wide, short = rows([Choice("", "w" * 62, "a.py"), Choice("", "step 1", "b.py")], 80)
    assert wide.index("a.py") == short.index("b.py")


def test_one_long_label_does_not_crowd_out_the_details_of_the_others():
    _, short = rows([Choice("", "w" * 70), Choice("", "step 1", "d" * 30)], 80)
    assert short.endswith("d" * 30)
