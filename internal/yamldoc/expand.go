package yamldoc

import "go.yaml.in/yaml/v3"

// An extent is how large a node is once expanded.
type extent struct{ nodes, depth int }

// An expander puts each alias's node in its place. The node is shared, not
// copied, so a small file that names a vast tree is refused at no cost.
type expander struct {
	doc  *Doc
	done map[*yaml.Node]extent // anchored nodes only
}

func (e *expander) expand(n *yaml.Node, depth int) (*yaml.Node, extent, bool) {
	at := n
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	size, done := e.done[n]
	if depth+size.depth > MaxDepth {
		e.doc.Errorf(at, "nested more than %d deep, or an alias inside its own anchor", MaxDepth)
		return nil, size, false
	}
	if done {
		return n, size, true
	}
	size.nodes = 1
	for i, child := range n.Content {
		child, below, ok := e.expand(child, depth+1)
		if !ok {
			return nil, size, false
		}
		n.Content[i], size = child, extent{size.nodes + below.nodes, max(size.depth, below.depth+1)}
		if size.nodes > MaxNodes {
			e.doc.Errorf(at, "more than %d keys and values, with aliases expanded", MaxNodes)
			return nil, size, false
		}
	}
	if n.Kind == yaml.MappingNode {
		e.flatten(n)
	}
	if n.Anchor != "" {
		e.done[n] = size
	}
	return n, size, true
}

// flatten leaves each key in a mapping once. Its own keys win over merged ones,
// and an earlier merge over a later.
func (e *expander) flatten(mapping *yaml.Node) {
	content := make([]*yaml.Node, 0, len(mapping.Content))
	places := make(map[string]int, len(mapping.Content)/2)
	var merged []*yaml.Node
	for key, value := range pairs(mapping) {
		switch place, repeated := places[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			e.doc.Errorf(key, "a key must be a word, not %s", describe(key))
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case repeated:
			e.doc.Warnf(key, "%q is also set on line %d, and only this later value counts", key.Value, content[place].Line)
			content[place], content[place+1] = key, value
		default:
			places[key.Value], content = len(content), append(content, key, value)
		}
	}
	for _, source := range merged {
		for key, value := range e.doc.Pairs(source, "what << merges") {
			if _, set := places[key.Value]; !set {
				places[key.Value], content = len(content), append(content, key, value)
			}
		}
	}
	mapping.Content = content
}
