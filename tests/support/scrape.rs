use std::collections::{BTreeMap, BTreeSet};

/// Each family that has samples in a text scrape, as its name, its type and its label names in order.
pub fn families(scrape: &str) -> BTreeSet<String> {
    let mut labels_by_family = BTreeMap::<&str, BTreeSet<&str>>::new();
    let mut family = "";
    for line in scrape.lines() {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            family = name_and_type;
        } else if !line.starts_with('#') {
            let names = line.split(['{', ',']).filter_map(|pair| Some(pair.split_once("=\"")?.0));
            labels_by_family.entry(family).or_default().extend(names.filter(|&name| name != "le"));
        }
    }
    let describe = |(family, labels)| [family].into_iter().chain(labels).collect::<Vec<&str>>().join(" ");
    labels_by_family.into_iter().map(describe).collect()
}
