// Search in the trees of owners. It shows the rows that match, the way to them, and what they hold.
{
  const field = byId("owners-search");
  const trees = [...document.querySelectorAll("#owners .tree")];
  const branches = [...document.querySelectorAll("#owners details")];
  let openBefore = null; // what was open when the search began

  // The number of rows that match in `box` and below it.
  function narrow(box, wanted, isInMatch) {
    let found = 0;
    for (const item of box.querySelectorAll(":scope > details, :scope > div.row")) {
      const isBranch = item.matches("details");
      const row = isBranch ? item.firstElementChild : item;
      const matches = wanted !== "" && row.querySelector(".label").textContent.toLowerCase().includes(wanted);
      const below = isBranch ? narrow(item, wanted, isInMatch || matches) : 0;
      row.classList.toggle("found", matches);
      item.hidden = !(isInMatch || matches || below);
      if (isBranch) item.open = below > 0;
      found += below + matches;
    }
    return found;
  }

  function search() {
    const wanted = field.value.trim().toLowerCase();
    openBefore ??= branches.map((branch) => branch.open);
    const [byPath, byDominator] = trees.map((tree) => narrow(tree, wanted, wanted === ""));
    let words = "";
    if (wanted === "") {
      branches.forEach((branch, number) => (branch.open = openBefore[number]));
      openBefore = null;
    } else if (byPath) {
      words = byPath === 1 ? "1 row matches." : `${byPath.toLocaleString("en")} rows match.`;
    } else {
      byId("dominators").open ||= byDominator > 0;
      words = byDominator ? "Only the dominator tree has it." : "No row matches. Only the largest owners are here.";
    }
    byId("owners-found").textContent = words;
    const first = trees[0].querySelector(".found");
    trees[0].scrollTop = 0;
    if (first) trees[0].scrollTop = first.getBoundingClientRect().bottom - trees[0].getBoundingClientRect().bottom + 40;
  }

  field.addEventListener("input", search);
  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter") {
      event.preventDefault();
      const row = document.querySelector("#owners .found");
      if (row && !row.matches("summary")) row.tabIndex = -1;
      row?.focus();
    } else if (event.key === "Escape") {
      field.value = "";
      search();
    }
  });
  for (const link of document.querySelectorAll("a[data-find]")) {
    link.addEventListener("click", () => {
      field.value = link.dataset.find;
      search();
    });
  }
}
