package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

const (
	// The first page determines the average object size. Later limits target targetPageBytes, because
	// the server buffers each page in memory, and etcd counts the remaining keys for each page.
	firstPageLimit  = 500
	targetPageBytes = 1536 << 10
	maxPageLimit    = 10_000
)

// listPage describes one list response.
type listPage struct {
	metav1.ListMeta
	itemCount, byteCount int
}

func (p listPage) averageItemSize() int { return max(p.byteCount/max(p.itemCount, 1), 1) }

// list calls onItem for each object in s, with pagination, and returns the list's resourceVersion.
// If there are several pages, shouldStop, which may be nil, can end the list after the first.
func (c client) list(
	ctx context.Context, resource Resource, s scope, selector labels.Selector, onItem func(*Object), shouldStop func(first listPage) bool,
) (string, error) {
	continueToken, limit := "", firstPageLimit
	for {
		request := c.newCollectionRequest(resource, s).Param("limit", strconv.Itoa(limit))
		if selector != nil && !selector.Empty() {
			request.Param("labelSelector", selector.String())
		}
		if continueToken != "" {
			request.Param("continue", continueToken)
		}
		response, err := readList(ctx, resource, request, onItem)
		if err != nil {
			return "", err
		}
		isFirstPage := continueToken == ""
		if response.Continue == "" || isFirstPage && shouldStop != nil && shouldStop(response) {
			return response.ResourceVersion, nil
		}
		continueToken = response.Continue
		limit = min(max(targetPageBytes/response.averageItemSize(), firstPageLimit/10), maxPageLimit)
	}
}

// CheckList returns the error of a list request for one object in namespace. It bypasses the cache.
func (s *Store) CheckList(ctx context.Context, resource Resource, namespace string) error {
	request := s.client.newCollectionRequest(resource, scope{Namespace: namespace}).Param("limit", "1")
	_, err := sendRequest(ctx, request, requestTimeout)
	return err
}

func readList(ctx context.Context, resource Resource, request *rest.Request, onItem func(*Object)) (listPage, error) {
	ctx, cancel := context.WithTimeout(WithoutLogging(ctx), requestTimeout)
	defer cancel()
	body, err := request.Timeout(requestTimeout).Stream(ctx)
	if err != nil {
		return listPage{}, err
	}
	defer func() { _ = body.Close() }()
	page, err := readPage(body, resource.GroupVersionKind, onItem)
	if err != nil {
		return listPage{}, fmt.Errorf("reading the list of %s: %w", resource.Plural, err)
	}
	return page, nil
}

var errNotAList = errors.New("the server's response is not a list")

// readPage streams the items of body to onItem, so that a whole page is never in memory. A truncated body is an error.
func readPage(body io.Reader, itemKind schema.GroupVersionKind, onItem func(*Object)) (page listPage, err error) {
	p := acquireParser(body)
	defer p.release()
	isList := false
	err = p.readMembers(func(quotedName []byte) error {
		if string(quotedName) == `"items"` {
			isList = true
			return p.readItems(&page, itemKind, onItem)
		}
		value, err := p.decoder.ReadValue()
		if err != nil {
			return err
		}
		switch string(quotedName) {
		case `"metadata"`:
			return json.Unmarshal(value, &page.ListMeta)
		case `"kind"`:
			isList = isList || strings.HasSuffix(unquoteString(value), "List")
		}
		return nil
	})
	if err == nil && !isList {
		err = errNotAList
	}
	return page, err
}

// readItems reads null or an array, of which it skips the elements that are not objects, and updates the counts of page.
func (p *parser) readItems(page *listPage, itemKind schema.GroupVersionKind, onItem func(*Object)) error {
	token, err := p.decoder.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != '[' {
		return errNotAList
	}
	for next := p.decoder.PeekKind(); next != ']'; next = p.decoder.PeekKind() {
		if next != '{' {
			if err := p.decoder.SkipValue(); err != nil {
				return err
			}
			continue
		}
		startOffset := p.decoder.InputOffset()
		o, err := p.readObject(itemKind)
		if err != nil {
			return err
		}
		page.itemCount++
		page.byteCount += int(p.decoder.InputOffset() - startOffset)
		onItem(o)
	}
	_, err = p.decoder.ReadToken()
	return err
}
