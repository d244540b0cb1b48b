/** Letters that Unicode does not split into a plain letter and an accent. */
const PLAIN_LETTERS: Record<string, string> = { đ: "d", ð: "d", ø: "o", ł: "l", ı: "i", ß: "ss", æ: "ae", œ: "oe" };

/** A name without what varies between its spellings, so that "Hà Nội", "Ha Noi" and "Hanoi" are equal. */
export function fold(name: string): string {
  return name
    .toLowerCase()
    .normalize("NFD")
    .replace(/^the /, "")
    .replace(/\bsaint\b/g, "st")
    .replace(/&/g, "and")
    .replace(/[^\p{L}\p{N}]/gu, "")
    .replace(/[^a-z]/gu, (letter) => PLAIN_LETTERS[letter] ?? letter);
}

const UNITED_STATES = `AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado, CT Connecticut,
  DE Delaware, DC District of Columbia, DC Washington D.C., FL Florida, GA Georgia, HI Hawaii, ID Idaho, IL Illinois,
  IN Indiana, IA Iowa, KS Kansas, KY Kentucky, LA Louisiana, ME Maine, MD Maryland, MA Massachusetts, MI Michigan,
  MN Minnesota, MS Mississippi, MO Missouri, MT Montana, NE Nebraska, NV Nevada, NH New Hampshire, NJ New Jersey,
  NM New Mexico, NY New York, NC North Carolina, ND North Dakota, OH Ohio, OK Oklahoma, OR Oregon, PA Pennsylvania,
  RI Rhode Island, SC South Carolina, SD South Dakota, TN Tennessee, TX Texas, UT Utah, VT Vermont, VA Virginia,
  WA Washington, WV West Virginia, WI Wisconsin, WY Wyoming`;
const CANADA = `AB Alberta, BC British Columbia, MB Manitoba, NB New Brunswick, NL Newfoundland and Labrador,
  NS Nova Scotia, NT Northwest Territories, NU Nunavut, ON Ontario, PE Prince Edward Island, QC Quebec,
  SK Saskatchewan, YT Yukon`;
const AUSTRALIA = `ACT Australian Capital Territory, NSW New South Wales, NT Northern Territory, QLD Queensland,
  SA South Australia, TAS Tasmania, VIC Victoria, WA Western Australia`;

const REGION_CODES = [UNITED_STATES, CANADA, AUSTRALIA]
  .flatMap((list) => list.split(/,\s+/))
  .map((entry) => ({ code: fold(entry.slice(0, entry.indexOf(" "))), name: fold(entry.slice(entry.indexOf(" "))) }));

/** Names in everyday use that differ from the one that `countryName` gives. */
const COUNTRY_CODES = new Map(
  Object.entries({
    usa: "US",
    unitedstatesofamerica: "US",
    greatbritain: "GB",
    uae: "AE",
    holland: "NL",
    czechrepublic: "CZ",
    turkey: "TR",
    korea: "KR",
    hongkong: "HK",
    myanmar: "MM",
    ivorycoast: "CI",
  }),
);

/** The English name for an ISO 3166 code. */
export function countryName(code: string): string | undefined {
  if (!/^[a-z]{2}$/i.test(code)) return undefined;
  return new Intl.DisplayNames("en", { type: "region", fallback: "none" }).of(code.toUpperCase());
}

/** All that a country's or region's name can stand for, folded: "CA" is California or Canada. */
export function areaSpellings(area: string): string[] {
  const folded = fold(area);
  const country = countryName(COUNTRY_CODES.get(folded) ?? folded);
  const regions = REGION_CODES.filter(({ code }) => code === folded).map(({ name }) => name);
  return [folded, ...regions, ...(country ? [fold(country)] : [])];
}
