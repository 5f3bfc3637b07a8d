;;; flan-indent.el --- Indentation that agrees with flan fmt  -*- lexical-binding: t; -*-

;;; Commentary:

;; The rules are those of the formatter, in crates/syntax/src/format.rs.

;;; Code:

(require 'flan-syntax)

(defconst flan--body-forms
  '("dotimes" "each-case" "each-field" "each-field-ptr" "errdefer" "extern" "fn"
    "for" "for-ptr" "handler-bind" "handler-case" "if" "if-let" "let" "match"
    "match-ptr" "parallel-for" "restart-case" "type-case" "unless" "when"
    "when-let" "while" "while-let")
  "Forms whose later lines are a body rather than arguments.")

(defun flan--column (position)
  "Return the column of POSITION in characters, as the formatter counts it."
  (save-excursion
    (goto-char position)
    (- position (line-beginning-position))))

(defun flan--leading-forms (open limit)
  "Return the positions of up to three forms after the bracket at OPEN.
Only those that start before LIMIT count."
  (save-excursion
    (goto-char (1+ open))
    (let (starts)
      (ignore-error scan-error
        (while (progn (forward-comment (buffer-size))
                      (and (< (point) limit) (< (length starts) 3)))
          (push (point) starts)
          (forward-sexp)))
      (nreverse starts))))

(defun flan--head (open)
  "Return the symbol that heads the list at OPEN, without its package."
  (when (and open (eq (char-after open) ?\())
    (save-excursion
      (goto-char (1+ open))
      (forward-comment (buffer-size))
      (and (not (looking-at "[-+]?[0-9]\\|[:']\\|#_"))
           (looking-at flan--symbol-regexp)
           (car (last (split-string (match-string-no-properties 0) "/")))))))

(defun flan--index (child parent)
  "Return the place of the form at CHILD in that at PARENT: 0, 1, or 2 if later."
  (1- (length (flan--leading-forms parent (1+ child)))))

(defun flan--clause-p (open parent grandparent)
  "Return non-nil if the list at OPEN is a restart or a handler.
PARENT and GRANDPARENT are the brackets around it, or nil."
  (and (eq (char-after open) ?\()
       parent
       (if (eq (char-after parent) ?\[)
           (and (equal (flan--head grandparent) "handler-bind")
                (= (flan--index parent grandparent) 1))
         (and (member (flan--head parent) '("restart-case" "handler-case"))
              (= (flan--index open parent) 2)))))

(defun flan--body-form-p (head)
  "Return non-nil if the form named HEAD has a body."
  (or (member head flan--body-forms)
      (string-prefix-p "with-" head)
      (and (string-prefix-p "def" head) (not (string-prefix-p "default" head)))))

(defun flan--argument-column (open limit)
  "Return the column of the first argument of the list at OPEN.
Return nil unless it is before LIMIT and on the line of the list's head."
  (pcase-let ((`(,head ,argument) (flan--leading-forms open limit)))
    (and argument
         (< argument (save-excursion (goto-char head) (line-end-position)))
         (flan--column argument))))

(defun flan--indentation ()
  "Return the column for the current line, or nil inside a string."
  (save-excursion
    (pcase-let* ((start (line-beginning-position))
                 (state (syntax-ppss start))
                 (`(,open ,parent ,grandparent) (reverse (nth 9 state)))
                 (head (flan--head open)))
      (cond ((nth 3 state) nil)
            ((not open) 0)
            ((flan--clause-p open parent grandparent) (+ (flan--column open) 2))
            ((not (and head (flan--leading-forms open start)))
             (+ (flan--column open) 1))
            ((and (not (flan--body-form-p head)) (flan--argument-column open start)))
            (t (+ (flan--column open) 2))))))

(defun flan-indent-line ()
  "Indent the current line as Flan code."
  (interactive)
  (let ((column (flan--indentation)))
    (cond ((not column) 'noindent)
          ((<= (current-column) (current-indentation)) (indent-line-to column))
          (t (save-excursion (indent-line-to column))))))

(provide 'flan-indent)
;;; flan-indent.el ends here
