"""A class list gives the same people however it was saved, or else names the line that is at fault."""

import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vdi_operator.cli.roster.class_list import MAX_BYTES, MAX_PEOPLE, read_class_list
from vdi_operator.cli.roster.columns import BadList

ADA, SEAN = "ada@uni.example", "sean.o'brien@uni.example"


def users(text, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return [person.user for person in read_class_list(data, **options)]


def faults(text, **options):
    with pytest.raises(BadList) as raised:
        users(text, **options)
    return "\n".join(raised.value.args)


@given(
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    bom=st.sampled_from(["", "\ufeff"]),
    title=st.sampled_from([[], [["Email list, Physics 101"], []], [["Lecturer:", "prof@uni.example", ""]]]),
    heading=st.sampled_from(["email", "E-Mail", "EMAIL", "Email Address", "E-Mail-Adresse", "studentEmail"]),
    padding=st.sampled_from(["", " ", "\u00a0", "\u200b"]),
    between=st.sampled_from([[], [[]], [["", "", ""]], [["Adams, Ada", ADA, "again"]]]),
    order=st.permutations(range(3)),
)
def test_every_way_of_saving_a_list_gives_the_same_people(
    delimiter, ending, quoting, bom, title, heading, padding, between, order
):
    header = ["Name, first name", heading, "Mailing address"]
    ada, sean = ["Adams, Ada", ADA, "1 High St;\nTown"], ['O\'Brien, "Seán"', SEAN, ""]
    rows = [header, ada, *between, header, sean, *between]
    saved = io.StringIO(newline="")
    writer = csv.writer(saved, delimiter=delimiter, lineterminator="\r\n", quoting=quoting)
    writer.writerows(title + [[padding + row[i] + padding for i in order if row] for row in rows])

    assert users(bom + saved.getvalue().replace("\r\n", ending)) == [ADA, SEAN]


@pytest.mark.parametrize(
    "text",
    [
        f"{ADA}\n{SEAN}",
        f"Ada;{ADA}\nSeán;{SEAN}\n",
        f"sep=;\nName;Email\nAda;{ADA}\nSeán;{SEAN}",
        f"Email list\nEmail\n{ADA}\n{SEAN}",
        f"Email\n'{ADA}\n'{SEAN}'",
        f"Email\nAda Adams <{ADA}>\nmailto:sean.o\u2019brien@uni.example",
        f'Email\n="{ADA}"\n{SEAN}',
        f'Name, Email\n"Adams, Ada" , "{ADA}"\nIsmail, {SEAN}, an extra cell',
    ],
)
def test_lists_that_people_type_or_paste(text):
    assert users(text) == [ADA, SEAN]


def test_logins_keep_their_zeros_and_a_role_called_user_is_no_header():
    assert users("Username,Role\n00417,User\naadams,User\n") == ["00417", "aadams"]


def test_column_chooses_between_headings_or_names_an_unusual_one():
    both = f"Class of 2027\nUsername,Email,Kennung\naadams,{ADA},a17\n"
    assert 'Line 2: "Username" and "Email" could each hold' in faults(both)
    assert [users(both, column=each) for each in ("e-mail", "Kennung")] == [[ADA], ["a17"]]
    assert 'No column has the heading "Name"' in faults(both, column="Name")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "is empty"),
        ("\ufeff\r\n,,\r\n", "is empty"),
        ("Name,Email\n,\n", "nobody below"),
        (f"Name,Kennung\nAda,{ADA}", "Line 1: no column has a heading"),
        (f"Email,Email\n{ADA},{SEAN}", "Rename one"),
        (f"Name,Email\nAda,{ADA}\n\nSeán,\n", 'Line 4: "Seán," has nothing under "Email"'),
        (f"Name,Email\nAdams, Ada,{ADA}", 'Line 2: "Ada" under "Email" is not one email address'),
        (f"Name,Email\nBoth,{ADA} {SEAN}", "Line 2"),
        (f"Email\n{ADA}\nTotal: 1", 'Line 3: "Total: 1"'),
        (f"Email\n{ADA}\n\x1b[2Ja@b", "Line 3"),
        (f"Email\n{'a' * 250}@uni.example", "Line 2"),
        (f"User\n{ADA}\nsean", "Line 3"),
        ("Name,Login\nAdams, Ada,aadams", "Line 2: it has more cells than the header"),
        ("Login\naadams\n#N/A\n1.2E+11\n417.0", "Line 3.*\nLine 4.*\nLine 5"),
        (f'Email,Name\n{ADA},"Ada\n{SEAN},Seán\n', "Line 2: a quotation mark is not closed"),
        (f'Name,Email\n"Ada,{ADA}\n"Seán",{SEAN}\n', "Line 2: a quotation mark is not closed"),
        (f'Email,Name\n{ADA},"Ada\n{SEAN},Seán"\n', "Line 2: a quotation mark is not closed"),
        ('Login,Name\naadams,"Ada\nsobrien,Seán\n', "Line 2: a quotation mark is not closed"),
        (f"Ada,{ADA}\nName,Email\nSeán,{SEAN}", "Line 1: .* is above the header on line 2"),
        (f"Ada,{ADA}\nBob,no email\nSeán,{SEAN}", "Line 1: .* is above the header"),
        ("aadams\nLogin\nsobrien", "Line 1: .* is above the header"),
        (f"Name,Email\nSeán,{SEAN}".encode("cp1252"), "Line 2: this is not text in utf-8.*--encoding"),
        (f"Email\n{ADA}".encode("utf-16-le"), "not text in utf-8.*--encoding"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(text, fault):
    assert re.search(fault, faults(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_reads_a_file_that_is_not_utf_8(encoding):
    assert users(f"Name\tEmail\nSeán\t{SEAN}".encode(encoding), encoding=encoding) == [SEAN]


@pytest.mark.parametrize("encoding", ["nonsense", "base64", ""])
def test_an_unknown_encoding_is_named(encoding):
    assert f'cannot be read as "{encoding}"' in faults(f"Email\n{ADA}", encoding=encoding)


def test_a_list_past_a_limit_is_refused():
    lines = ["Email", *(f"s{number}@uni.example" for number in range(MAX_PEOPLE))]
    assert len(users("\n".join(lines))) == MAX_PEOPLE
    assert f"more than {MAX_PEOPLE} people" in faults("\n".join([*lines, ADA]))
    assert "larger than 2 MiB" in faults("x" * (MAX_BYTES + 1))
    assert "Line 2: field larger" in faults(f"Email\n{'x' * 200_000}")
    assert faults("Email\n" + "x\n" * 1000).count("\n") == 20
