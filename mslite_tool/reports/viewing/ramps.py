"""The colours of heat maps, from the least value to the greatest."""

VALUE_RAMP = ("#1c1347", "#2f4b8f", "#1f8a96", "#52c072", "#f5e642")  # lighter is larger, also in grey
SIGNED_ON_DARK = ("#9fdcff", "#2f7bd9", "#1f2430", "#d9542f", "#ffd48a")  # zero fades into the background
SIGNED_ON_LIGHT = ("#0a3577", "#4f97e8", "#eceef2", "#ee7d4f", "#8a1408")
NOT_FINITE = "#ff5ce1"
