"""Write a made-up shop: data/shop/, or a large one in Parquet.

    python -m benchmarks.make_shop
    python -m benchmarks.make_shop big/ --customers 90000 --orders-a-month 4.5

Each customer orders at a pace of their own until they leave. A complaint makes many leave, and so
does a poor product, which is also often returned. So the future shows in a customer's own rows, and
two keys away from them.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

START, DAYS = np.datetime64("2023-01-01T00:00:00"), 730
DEPARTMENTS = ("coffee", "tea", "cups", "kettles", "sweets")
ADJECTIVES = ("classic", "small", "dark", "golden", "travel", "house", "winter", "fine")
TOPICS = ("question", "late delivery", "damaged")
LEAVING = (0.01, 0.35, 0.5)  # the chance of leaving after a ticket with each topic


def make_shop(customers=600, orders_a_month=1.0, seed=0):
    rng, product_count = np.random.default_rng(seed), max(40, customers // 40)
    department = rng.integers(len(DEPARTMENTS), size=product_count)
    price = np.round(rng.lognormal(2.3, 0.5, product_count), 2)
    is_poor = rng.random(product_count) < 0.12

    joined, is_member = rng.uniform(0, 0.8 * DAYS, customers), rng.random(customers) < 0.3
    pace = orders_a_month / 30 * rng.gamma(2, 0.5, customers) * np.where(is_member, 1.4, 1)
    stay = np.minimum(rng.exponential(np.where(is_member, 2000, 900)), DAYS - joined)
    buyer = np.repeat(np.arange(customers), rng.poisson(pace * stay))
    day = joined[buyer] + rng.random(len(buyer)) * stay[buyer]
    order = np.repeat(np.arange(len(buyer)), 1 + rng.poisson(0.9, len(buyer)))
    product = (product_count * rng.random(len(order)) ** 1.5).astype(np.int64)
    topic = rng.choice(len(TOPICS), len(buyer), p=(0.5, 0.3, 0.2))
    has_ticket = rng.random(len(buyer)) < 0.12 / orders_a_month

    risk = has_ticket * np.take(LEAVING, topic)
    risk += np.bincount(order, is_poor[product], len(buyer)) * 0.1 / orders_a_month
    leaves, last_day = rng.random(len(buyer)) < risk, np.full(customers, np.inf)
    np.minimum.at(last_day, buyer[leaves], day[leaves])
    kept = np.flatnonzero(day <= last_day[buyer])
    kept = kept[day[kept].argsort()]
    numbers = np.full(len(buyer), -1)
    numbers[kept] = np.arange(len(kept))
    lines = np.flatnonzero(numbers[order] >= 0)
    lines = lines[numbers[order[lines]].argsort(kind="stable")]
    order, product, quantity = order[lines], product[lines], 1 + rng.poisson(0.4, len(lines))
    amount = np.bincount(order, price[product] * quantity, len(buyer)).round(2)
    return_day = day[order] + rng.uniform(3, 14, len(lines))
    returned = (rng.random(len(lines)) < np.where(is_poor[product], 0.3, 0.02)) & (
        return_day < DAYS
    )
    tickets = kept[has_ticket[kept] & (day[kept] + 2 < DAYS)]

    def times(days):
        return START + (days * 1440).astype("m8[m]")

    def words(choices, codes):
        return pa.array(choices).take(codes)

    adjectives = rng.choice(ADJECTIVES, product_count)
    tables = {
        "customers": {
            "customer_id": np.arange(customers) + 1,
            "signup_date": times(joined).astype("M8[D]"),
            "country": words(("DE", "FR", "NL", "PL"), rng.integers(4, size=customers)),
            "member": words(("no", "yes"), is_member.astype(np.int8)),
        },
        "products": {
            "product_id": np.arange(product_count) + 1,
            "name": [f"{a} {DEPARTMENTS[d]}" for a, d in zip(adjectives, department, strict=True)],
            "department": words(DEPARTMENTS, department),
            "price": price,
        },
        "orders": {
            "order_id": numbers[kept] + 1,
            "customer_id": buyer[kept] + 1,
            "ordered_at": times(day[kept]),
            "channel": words(("web", "app"), rng.integers(2, size=len(kept))),
            "amount": amount[kept],
        },
        "order_lines": {
            "order_id": numbers[order] + 1,
            "product_id": product + 1,
            "quantity": quantity,
        },
        "returns": {
            "order_id": numbers[order[returned]] + 1,
            "product_id": product[returned] + 1,
            "returned_at": times(return_day[returned]),
        },
        "tickets": {
            "customer_id": buyer[tickets] + 1,
            "opened_at": times(day[tickets] + 2),
            "topic": words(TOPICS, topic[tickets]),
        },
    }
    return {name: pa.table(columns) for name, columns in tables.items()}


def write_shop(folder, tables, as_parquet):
    folder.mkdir(parents=True, exist_ok=True)
    plainly = csv.WriteOptions(quoting_style="none", quoting_header="none")
    for name, table in tables.items():
        if as_parquet:
            parquet.write_table(table, folder / f"{name}.parquet")
        else:
            csv.write_csv(table, folder / f"{name}.csv", plainly)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--customers", type=int, default=600)
    parser.add_argument("--orders-a-month", type=float, default=1.0)
    given = parser.parse_args()
    shop = make_shop(given.customers, given.orders_a_month)
    write_shop(
        given.folder or Path(__file__).parent.parent / "data" / "shop", shop, bool(given.folder)
    )
    print({name: len(table) for name, table in shop.items()})
