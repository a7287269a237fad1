//! The fields wanted from a document, as a tree that the scanner walks.

pub(super) type NodeId = u16;
pub(super) const ROOT: NodeId = 0;

/// A set of paths such as `choices[].delta.content`, each naming a field of type `F`.
pub struct Paths<F> {
    nodes: Vec<Node<F>>,
    pub(super) is_everything: bool,
}

struct Node<F> {
    field: Option<F>,
    /// Whether the text of a string, or the value of a number, is wanted here.
    wants_content: bool,
    parent: NodeId,
    keys: Vec<(&'static str, NodeId)>,
    element: Option<NodeId>,
}

impl<F: Copy> Paths<F> {
    /// Dots separate keys, and `[]` after a key stands for each element of that array.
    pub fn new(fields: impl IntoIterator<Item = (&'static str, F)>) -> Self {
        let mut paths = Self { nodes: Vec::new(), is_everything: false };
        paths.add_node(ROOT);
        for (path, field) in fields {
            let node = path.split('.').fold(ROOT, |node, step| paths.add_step(node, step));
            paths.node_mut(node).field = Some(field);
            paths.node_mut(node).wants_content = true;
        }
        paths
    }

    /// For a skimming scanner that is to report every key and value of a document, all as `field`.
    pub fn everything(field: F) -> Self {
        let root =
            Node { field: Some(field), wants_content: true, parent: ROOT, keys: Vec::new(), element: Some(ROOT) };
        Self { nodes: vec![root], is_everything: true }
    }

    /// For the fields that `is_outline` picks, a skimming scanner reports no number, and of a string only its
    /// start. That is enough to tell that they are there, and far cheaper for a long prompt.
    pub fn with_outlines(mut self, is_outline: impl Fn(F) -> bool) -> Self {
        for node in &mut self.nodes {
            node.wants_content &= !node.field.is_some_and(&is_outline);
        }
        self
    }

    fn add_step(&mut self, parent: NodeId, step: &'static str) -> NodeId {
        let key = step.trim_end_matches("[]");
        let node = self.key(parent, key.as_bytes()).unwrap_or_else(|| {
            let node = self.add_node(parent);
            self.node_mut(parent).keys.push((key, node));
            node
        });
        if key == step {
            return node;
        }
        let element = self.element(node).unwrap_or_else(|| self.add_node(node));
        self.node_mut(node).element = Some(element);
        element
    }

    fn add_node(&mut self, parent: NodeId) -> NodeId {
        self.nodes.push(Node { field: None, wants_content: false, parent, keys: Vec::new(), element: None });
        (self.nodes.len() - 1) as NodeId
    }

    fn node_mut(&mut self, node: NodeId) -> &mut Node<F> {
        &mut self.nodes[usize::from(node)]
    }

    pub(super) fn key(&self, node: NodeId, key: &[u8]) -> Option<NodeId> {
        let keys = &self.nodes[usize::from(node)].keys;
        keys.iter().find(|(name, _)| name.as_bytes() == key).map(|&(_, child)| child)
    }

    pub(super) fn element(&self, node: NodeId) -> Option<NodeId> {
        self.nodes[usize::from(node)].element
    }

    pub(super) fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[usize::from(node)].parent
    }

    pub(super) fn wants_content(&self, node: NodeId) -> bool {
        self.nodes[usize::from(node)].wants_content
    }

    pub(super) fn field(&self, node: NodeId) -> Option<F> {
        self.nodes[usize::from(node)].field
    }
}
