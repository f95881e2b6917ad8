import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from luff.decoding import decode

CODE = "def total(items):\n    # Add up the price of every item in the order.\n    return sum(items)\n" * 3000
LEGACY = [
    ("gbk", "计算订单的总金额和运费"),
    ("shift_jis", "注文の合計金額を計算します"),
    ("euc_kr", "주문 합계를 계산합니다"),
    ("cp1251", "Проверка размера заказа"),
    ("cp1252", "Größe der Lieferung prüfen"),
]


@pytest.mark.parametrize(("encoding", "comment"), LEGACY)
def test_one_comment_among_much_code_is_enough(encoding, comment):
    text = f"{CODE}# {comment}\n{CODE}"
    assert decode(text.encode(encoding)).text == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_mark_is_not_text_and_comes_back(encoding):
    decoded = decode(data := "\ufeffport = 80 # 端口\r\n".encode(encoding))
    assert (decoded.text, decoded.encoding, decoded.encode(decoded.text)) == ("port = 80 # 端口\r\n", encoding, data)


@pytest.mark.parametrize(
    "data", ["日本語".encode()[1:], "done —".encode()[:-1], "— ok".encode()[1:], "é — ".encode() + b"\xff ok"]
)
def test_utf8_that_is_cut_or_has_a_bad_byte_stays_utf8(data):
    assert decode(data).encoding == "utf-8"


@settings(derandomize=True, database=None, deadline=None)
@given(st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf", b"\0\0\xfe\xff"]), st.binary())
def test_any_bytes_give_text_that_can_be_stored(mark, data):
    text = decode(mark + data).text
    assert text.encode().decode() == text


@pytest.mark.slow
def test_the_libraries_are_imported_only_when_they_are_needed():
    code = (
        "import sys, luff.runtime.requests, luff.decoding; luff.decoding.decode(b'\\xc3\\xa9');"
        "print({'chardet', 'PIL', 'pypdf'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
