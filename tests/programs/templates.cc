// Aborts beneath the standard library's templates, whose names are hundreds of characters long.
#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

using Ledger = std::map<std::string, std::vector<std::string>>;

static bool by_size(const Ledger &, const Ledger &)
{
    std::abort();
}

int main()
{
    std::vector<Ledger> ledgers(2);
    std::sort(ledgers.begin(), ledgers.end(), std::function<bool(const Ledger &, const Ledger &)>(by_size));
}
