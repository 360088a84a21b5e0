package objects

import "iter"

// scope is a set of keys: an empty Namespace or Name is a wildcard.
type scope = Key

// iterateEnclosingScopes yields the scopes that contain s, widest first and ending with s itself.
func iterateEnclosingScopes(s scope) iter.Seq[scope] {
	return func(yield func(scope) bool) {
		if s != (scope{}) && !yield(scope{}) {
			return
		}
		if s.Namespace != "" && s.Name != "" && (!yield(scope{Namespace: s.Namespace}) || !yield(scope{Name: s.Name})) {
			return
		}
		yield(s)
	}
}

func scopeContains(s scope, key Key) bool {
	return (s.Namespace == "" || s.Namespace == key.Namespace) && (s.Name == "" || s.Name == key.Name)
}

// isSingleObject reports whether s contains at most one object.
func (r Resource) isSingleObject(s scope) bool {
	return s.Name != "" && (s.Namespace != "" || !r.Namespaced)
}

// normalizeKey clears key.Namespace if the resource is cluster-scoped.
func (r Resource) normalizeKey(key Key) Key {
	if !r.Namespaced {
		key.Namespace = ""
	}
	return key
}

// objectTable holds objects of one kind by namespace and name.
type objectTable map[string]map[string]*Object

func (t objectTable) get(key Key) *Object { return t[key.Namespace][key.Name] }

func (t objectTable) put(o *Object) {
	if t[o.Namespace] == nil {
		t[o.Namespace] = map[string]*Object{}
	}
	t[o.Namespace][o.Name] = o
}

func (t objectTable) remove(key Key) {
	delete(t[key.Namespace], key.Name)
	if len(t[key.Namespace]) == 0 {
		delete(t, key.Namespace)
	}
}

// iterateScope yields the objects in s, in unspecified order.
func (t objectTable) iterateScope(s scope) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		visit := func(names map[string]*Object) bool {
			if s.Name != "" {
				return names[s.Name] == nil || yield(names[s.Name])
			}
			for _, o := range names {
				if !yield(o) {
					return false
				}
			}
			return true
		}
		if s.Namespace != "" {
			visit(t[s.Namespace])
			return
		}
		for _, names := range t {
			if !visit(names) {
				return
			}
		}
	}
}

func (t objectTable) countObjects() (count int) {
	for _, names := range t {
		count += len(names)
	}
	return count
}

// diffTables yields the old and current state of each object in s that differs between before and after.
func diffTables(before, after objectTable, s scope) iter.Seq2[*Object, *Object] {
	return func(yield func(old, current *Object) bool) {
		for old := range before.iterateScope(s) {
			if current := after.get(old.Key); !isSameState(old, current) && !yield(old, current) {
				return
			}
		}
		for current := range after.iterateScope(s) {
			if before.get(current.Key) == nil && !yield(nil, current) {
				return
			}
		}
	}
}
