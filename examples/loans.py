"""Five years of mortgage payments, at today's rates and at higher ones. Needs pandas."""

import pandas as pd

import bitgrove as bg


@bg.kernel
def amortise(balance, rate, payment):
    paid = 0.0
    for _ in range(60):
        interest = balance * rate / 12
        balance = bg.maximum(balance + interest - payment, 0)
        paid = paid + interest
    return {"balance": balance, "interest": paid}


@bg.kernel
def stress(loans, rise):
    def left(rate):
        return amortise(balance=loans.balance, rate=rate, payment=loans.payment)["balance"]

    return left(loans.rate), left(loans.rate + rise)


@bg.kernel
def repaid(balances):
    return balances.shift(1, mode="clamp") - balances


loans = pd.DataFrame(
    {"balance": [200_000.0, 90_000.0], "rate": [0.04, 0.055], "payment": [954.83, 1_800.0]}
)
planned, stressed = stress(loans, rise=0.02)
for loan, low, high in zip(loans.itertuples(), planned, stressed, strict=True):
    print(f"{loan.balance:,.0f} at {loan.rate:.1%} leaves {low:,.0f}, or {high:,.0f} if rates rise")

# A frame's array lies column by column, and the kernel's loops follow it.
statements = pd.DataFrame({"May": [9e3, 4e3], "June": [8.5e3, 3e3], "July": [7.9e3, 3e3]})
print(repaid(statements.to_numpy()))
