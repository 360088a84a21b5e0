package managedsync

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestSelectReadErrorPrefersForbidden(t *testing.T) {
	newForbidden := func() *dependencyReadError {
		return &dependencyReadError{cause: apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("denied"))}
	}
	forbidden, unavailable := newForbidden(), &dependencyReadError{cause: apierrors.NewServiceUnavailable("restarting")}
	for name, c := range map[string]struct{ previous, next, expected *dependencyReadError }{
		"first error":             {nil, unavailable, unavailable},
		"Forbidden first":         {forbidden, unavailable, forbidden},
		"Forbidden last":          {unavailable, forbidden, forbidden},
		"both errors Forbidden":   {newForbidden(), forbidden, forbidden},
		"neither error Forbidden": {&dependencyReadError{cause: errors.New("timeout")}, unavailable, unavailable},
	} {
		NewWithT(t).Expect(selectReadError(c.previous, c.next)).To(BeIdenticalTo(c.expected), name)
	}
}
