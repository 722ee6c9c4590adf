"""Signs of a currency other than the US dollar, in text and in a workbook's number formats."""

import re
import unicodedata

_SYMBOLS = {"€": "EUR", "£": "GBP", "¥": "JPY or CNY", "₹": "INR", "₩": "KRW", "円": "JPY"}
# ISO 4217 codes. The common ones are seldom anything else; the rest need a sum or a word beside.
_COMMON = (
    "EUR|GBP|CHF|JPY|CNY|CNH|RMB|INR|AUD|NZD|HKD|SGD|TWD|NTD|KRW|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|"
    "ZAR|AED|ILS|MYR|THB|IDR|VND"
)
_RARE = (
    "CAD|CDN|SAR|QAR|KWD|BHD|OMR|JOD|EGP|NGN|KES|GHS|TND|DZD|RUB|RON|BGN|RSD|ISK|UAH|KZT|UZS|AZN|"
    "BYN|PKR|BDT|LKR|NPR|PHP|ARS|CLP|COP|UYU|CRC|XOF|XAF"
)
_ALSO_WORDS = "ALL|AMD|BAM|BOB|CUP|DOP|GEL|MAD|MOP|PEN|SOS|TOP|TRY"
_NAMES = (
    r"euros|renminbi|rupees|pesos|roubles|rubles|shekels|dirhams|riyals|kronor|kroner|reais|"
    r"pounds? sterling|(?:british|uk) pounds?|swiss francs?|japanese yen|chinese yuan|korean won|"
    r"(?:canadian|australian|singapore|hong kong|new zealand|taiwan) dollars?"
)
_ALSO_NAMES = "euro|yen|yuan|francs?|won|rand|krona|krone|z[lł]otys?|baht|ringgit|lira|rupiah"
_SHORT = r"[Kk]r|zł|Kč|Rs|S?Fr|Rp"
_MONEY = (
    r"(?i:prices?|pricing|priced|costs?|amounts?|totals?|values|figures|quoted?|quotation|"
    r"payable|payments?|paid|invoiced?|billed|charged|denominated|preise|prix|precios)"
)
_START, _END = r"(?<![^\W\d_])", r"(?![^\W\d_])"
_PHRASE_END = r"(?=\s*(?:$|[^\w\s-]|- )|\s+(?i:and|only|unless|plus|net|per|ex|incl|with|before))"
_NUMBER = r"(?<![\w.,-])\d[\d.,']{0,20}"
_SUM = r"(?<![\w.,-])(?:\d{1,9}[.,' ]\d\d[\d.,']{0,20}|\d{4,20})"
_ANY = rf"{_RARE}|{_SHORT}|(?i:{_COMMON}|{_ALSO_NAMES}|cad)"

# Compiled at their first use, since that takes longer than most imports.
_SIGNS = (
    rf"{_START}(?!(?i:US|USD|U|IN|PER|NET|EXT|TAX|QTY|OFF)\$)"
    r"((?:[ABCJNRS]|AR|AUD?|CA[DN]?|CDN|Can|Cdn|CLP?|COL?|HKD?|MXN?|Mex|NT|NZD?|RD|SGD?)\$)",
    rf"\$ ?({_COMMON}|{_RARE}|CAN?|AU|HK|NZ){_END}",
    rf"{_START}((?i:{_NAMES})){_END}|(人民[币幣]|日元)|[\d(] ?([円元])",
    rf"(?i:currency)(?: code| is)?[\W_]{{1,9}}({_ANY}|{_ALSO_WORDS}){_END}",
    rf"\b{_MONEY}\b[^.;]{{0,60}}\b(?i:in|en) "
    rf"({_ANY}|{_ALSO_WORDS}|(?i:pounds|sterling)){_END}{_PHRASE_END}",
    rf"{_START}{_MONEY}[\W_]{{1,9}}({_ANY}){_END}{_PHRASE_END}",
    rf"(?<![\w-])({_COMMON}|{_RARE}|{_SHORT})\.? ?(?:\d[\d.,' ]{{2,20}}\d)(?![\w-])",
    rf"{_SUM} ?({_ANY}){_END}{_PHRASE_END}",
    rf"^{_NUMBER} ?({_COMMON}|CAD)$|^({_COMMON}|CAD)(?: ?\d[\d.,]*)?$",
)
_BARE_CODE = rf"(?<![^\W_])(?<!\w-)({_COMMON})(?![^\W_]|-\w)|(\(CAD\)$)"
_BESIDE_A_PRICE = re.compile(
    rf"{_START}({_ANY}|{_ALSO_WORDS}|R|RM|Ft|TL|lei|(?i:pounds)|円|元){_END}"
)
_US_DOLLARS = re.compile(
    r"(?:\$|u\.?s\.?d?|united states|dollars?|[\s()\-\u2013/])*", re.IGNORECASE
)
_CURRENCY_TAG = re.compile(r"\[\$([^\]-]*)(?:-([^\]]*))?\]")
# Windows language codes of the countries whose own currency is written $.
_DOLLAR_LOCALES = {
    "CAD": "1009 C0C EN-CA FR-CA",
    "AUD": "C09 EN-AU",
    "NZD": "1409 481 EN-NZ",
    "SGD": "1004 4809 EN-SG ZH-SG",
    "HKD": "C04 3C09 EN-HK ZH-HK",
    "TWD": "404 ZH-TW",
    "MXN": "80A ES-MX",
    "ARS": "2C0A ES-AR",
    "CLP": "340A ES-CL",
    "COP": "240A ES-CO",
}


def currency_in(text: str, *, describes_part: bool = False) -> str | None:
    """The other currency that a text shows. A part's description may say EUR of its plug."""
    text = unicodedata.normalize("NFKC", text)
    for char in "" if text.isascii() else text:
        if unicodedata.category(char) == "Sc" and char not in "$¢¤":
            return _named(char)
    for sign in _SIGNS if describes_part else (*_SIGNS, _BARE_CODE):
        if match := re.search(sign, text):
            return _named(next(filter(None, match.groups())).strip("()"))
    return None


def currency_of_price(text: str) -> str | None:
    """As `currency_in`, for a text that is known to be a price."""
    match = _BESIDE_A_PRICE.search(text) if re.search(r"\d", text) else None
    return currency_in(text) or (_named(match[1]) if match else None)


def currency_of_format(number_format: str) -> str | None:
    """The other currency that a format such as `#,##0 [$€-407]` or `"kr" 0` puts on a number."""
    for symbol, locale in _CURRENCY_TAG.findall(number_format):
        if symbol == "$":
            for code, locales in _DOLLAR_LOCALES.items():
                if locale.upper().lstrip("0") in locales.split():
                    return code
        elif not means_us_dollars(symbol):
            return _named(symbol)
    # An underscore or asterisk only pads, with the character after it.
    shown = re.sub(r'\[[^\]]*\]|[_*].|["\\]', "", number_format)
    return currency_of_price(shown) if re.search("[#0]", shown) else None


def means_us_dollars(text: str) -> bool:
    """Whether the name of a currency is the US dollar's, or blank."""
    return bool(_US_DOLLARS.fullmatch(text))


def _named(sign: str) -> str:
    return f"{sign} ({_SYMBOLS[sign]})" if sign in _SYMBOLS else sign
