import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_memory.models.masking import mask_personal, mask_secrets

# Keys are put together here, so that no scanner takes this file for a leak.
NOISE = "q7Zk2Lm9Xc4Vb8Nw1Rt5Yh3Gd6Fs0Jp2Ke7U"
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{NOISE}\n{NOISE}"
PREFIXES = ["sk-", "sk-proj-", "sk-ant-api03-", "sk_live_", "AIza", "ghp_", "github_pat_", "xoxb-1234-", "hf_", "ya29."]

SECRETS = [
    *(("Use {} for now.", prefix + NOISE) for prefix in PREFIXES),
    ("キーは{}です", "AIza" + NOISE),
    ("id {}, thanks", "AKIA" + NOISE[:16].upper()),
    ("cookie={};", f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}"),
    ("Authorization: Bearer {}", NOISE),
    ("Authorization: Basic {}", "dXNlcjpodW50ZXIyMg=="),
    ("https://hooks.slack.com/services/{}", f"T01/B02/{NOISE}"),
    ("aws_secret_access_key = {}", f"{NOISE}/a+b"),
    ('{{"api_key": "{}"}}', NOISE),
    ("My API key is {}.", NOISE),
    ("APIキーは{}です", NOISE),
    ("postgresql://app:{}@db.example.com/main", "p@ss:w0rd"),
    ("redis://:{}@cache:6379", "marmalade"),
    ("My password is {}", "hunter2"),
    ("my password is {}, keep it safe", "monkey"),
    ("my password is {} and I like tea", "sunflower"),
    ("The wifi password is {}.", "Tr0ub(4dor&3"),
    ("MY PASSWORD IS {}", "Password123!"),
    ("The password for my bank account is {} by the way", "Blue#Sky"),
    ("my passphrase is {}.", "correct horse battery staple"),
    ('The password is "{}".', "open sesame"),
    ("I changed my password to {} today", "Autumn2026"),
    ("my password's {}", "contraseña99"),
    ("{} is my password", "hunter22"),
    ("password: {}\nuser: bob", "swordfish"),
    ("**Password:** {}", "s3cr3t!x"),
    ("DB_PASSWORD={}", "s3cr3tpw"),
    ("connect(user='a', password='{}')", "letmein"),
    ("my password is {} by the way", "swordfish"),
    ("my password is {} for now", "tiger_lily"),
    ("my password is {}", "2024-summer"),
    ("Use {}", "hf_" + "abcdefgh" * 4),
    ("exp 12/29 cvv {}", "123"),
    ("My PIN is {}.", "4821"),
    ("my pin number is {}", "4821"),
    ("パスワードは{}です。", "sakura2024"),
    ("パスワードは{}です。", "sakura"),
    ("パスワードは「{}」です。", "さくら満開"),
    ("パスワードは{}です。", "さくら2024"),
    ("パスワード：{}", "ａｂｃ１２３４"),
    ("ID：taro　PW：{}", "Taro_0401"),
    ("パスワードを{}に変更しました", "Neko#2025"),
    ("暗証番号は{}です", "１２３４"),
]
CARDS = [
    "4111111111111111",
    "4111 1111 1111 1111",
    "5555-5555-5555-4444",
    "3782 822463 10005",
    "３５３０　１１１３　３３３０　００００",
]
HARMLESS = [
    "I forgot my password again.",
    "My password is too short.",
    "The password is incorrect.",
    "The password is **required**.",
    "The password is hashed with bcrypt.",
    "My password is at least 12 characters long.",
    "A strong password is essential.",
    "What is my password?",
    "1. **Password Hashing**: use Argon2id.",
    "password = request.form['password']",
    "password = PasswordField('Password')",
    "login(password=secret_value, user=name)",
    "password: string;",
    "password: req.body.password,",
    "PASSWORD=${DB_PASSWORD}",
    "api_key = 'YOUR_API_KEY_HERE'",
    "token = createAccessTokenForUser",
    "postgresql://user:password@localhost/db",
    "http://localhost:8080/users/@me",
    "OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx",
    "Install sk-learn-compatible-estimators for the task-management-application.",
    "It starts with -----BEGIN PRIVATE KEY----- and ends with -----END PRIVATE KEY-----.",
    "The secret is patience. The key is practice.",
    "Connect the sensor to pin 101.",
    "Order 4111111111111112 came at 1735689600000; pi is 3.4111111111111111.",
    "ISBN 978-4-06-519981-0",
    "パスワードを忘れました。",
    "パスワードは8文字以上が必要です。",
    "パスワードはbcryptでハッシュ化します。",
    "高橋と申します。青葉システムで働いています。",
]
PERSONAL = [
    ("Write to {}.", "ana.ruiz+x@mail.example.co.jp", "[email]"),
    ("メールは{}です", "taro@example.jp", "[email]"),
    ("Call {} now", "+44 20 7946 0958", "[phone]"),
    ("Call {}.", "(415) 555-0132", "[phone]"),
    ("電話は{}です", "090-1234-5678", "[phone]"),
    ("電話は{}です", "０３－１２３４－５６７８", "[phone]"),
    ("SSN {}", "078-05-1120", "[id number]"),
    ("マイナンバーは{}です", "1234 5678 9012", "[id number]"),
    ("〒{} 東京都", "100-0001", "[postcode]"),
    ("IBAN {}.", "DE89 3704 0044 0532 0130 00", "[bank account]"),
]


@pytest.mark.parametrize(("sentence", "secret"), SECRETS)
def test_secret_is_masked(sentence, secret):
    """The whole secret goes, and nothing around it."""
    assert mask_secrets(sentence.format(secret)) == sentence.format("[secret]")


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("sentence", ["Card {}, thanks.", "カードは{}です", "In 2024 {} 12/27"])
def test_card_is_masked(sentence, card):
    """A card number is found however it is grouped, in either width, and beside other numbers."""
    assert mask_secrets(sentence.format(card)) == sentence.format("[card number]")


@pytest.mark.parametrize("key", [PEM + "\n-----END RSA PRIVATE KEY-----", PEM, PEM.replace("\n", "\\n")])
def test_private_key_is_masked(key):
    """A private key goes whether it is whole, cut short or escaped for JSON."""
    assert mask_secrets(f"Here: {key}\nIs it fine?") == "Here: [private key]\nIs it fine?"


@pytest.mark.parametrize("text", HARMLESS)
def test_talk_of_secrets_is_left_alone(text):
    """Talk about passwords, code that handles them, placeholders and other numbers stay as they are."""
    assert mask_secrets(text) == text


@pytest.mark.parametrize(("sentence", "value", "label"), PERSONAL)
def test_personal_data_is_masked_only_on_request(sentence, value, label):
    """`mask_personal` masks what `mask_secrets` keeps."""
    text = sentence.format(value)
    assert (mask_secrets(text), mask_personal(text)) == (text, sentence.format(label))


def test_dates_and_amounts_are_not_personal():
    """Dates, times, prices and versions are not taken for phone numbers."""
    text = "On 2026-01-10 at 09:30, 01-02-2026, I paid 1,250,000 yen for v10.200.3000."
    assert mask_personal(text) == text


PIECES = [
    *(sentence.format(value) for sentence, value, *_ in SECRETS + PERSONAL),
    *CARDS,
    *HARMLESS,
    PEM,
    *" \n'\":@-1",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=6).map("".join))
def test_masking_twice_changes_nothing(text):
    """Masked text passes through again unchanged, however secrets are run together."""
    for mask in (mask_secrets, mask_personal):
        assert mask(mask(text)) == mask(text)


@pytest.mark.parametrize(
    "unit", ["a", "1", "4111 ", "sk-", "eyJ", "://a:", "a.", "pwd=", "pwd=a.", "password is ", PEM[:32]]
)
def test_secret_is_found_after_hostile_text(unit):
    """Long runs of near-matches, which would stall a backtracking pattern, hide nothing that follows."""
    text = unit * (200_000 // len(unit)) + "\n. me@example.com 123, my password is hunter2"
    assert mask_personal(text).endswith("[email] 123, my password is [secret]")
